"""The regression gate: python benchmarks/gate.py RESULTS.json [--update]

Absolute times drift, so it compares ratios: the reference's time over that of each peer and limit timed in the same
run. A case is a suspect if any of its ratios has grown by more than the tolerance. Suspects are timed again. A case has
regressed if most of its ratios stay grown, both in their median over the runs and between the contenders' best times.
Exit 0: none has. Exit 1: one has. Exit 2: the call is wrong.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from audioref_conformance import UsageError
from audioref_conformance.report.files import write_whole
from audioref_conformance.report.pages import load_results
from audioref_conformance.report.pages.timings import Timing

SCHEMA = 1
BASELINE = Path(__file__).with_name("baseline.json")
SUITE = Path(__file__).resolve().with_name("audioref_benchmarks") / "suite"
# About halfway, on a logarithmic scale, between unchanged code and the slowdown of 1.5 that must be caught.
TOLERANCE = 0.25
REPEATS = 4
_OWN = "audioref"

# For each case, a number for each contender.
Table = dict[str, dict[str, float]]


@dataclass
class Run:
    """``seconds`` has the reference's time and its rivals'; ``tests`` has each case's ids for pytest."""

    machine: str
    threads: int
    seconds: Table
    tests: dict[str, list[str]]


def _is_rival(timing: Timing) -> bool:
    # Our other backends share code with the reference, so they would slow down along with it.
    return timing.role in ("peer", "limit") and not timing.contender.startswith(_OWN)


def _is_steady(timing: Timing) -> bool:
    # These rows don't take turns, and their ratios vary threefold on unchanged code.
    return timing.device != "cpu replicas" and timing.group != "loader: one epoch"


def measured(path: Path) -> Run:
    runs = load_results([path]).benchmarks
    if not runs:
        raise UsageError(f"{path} holds no benchmarks")
    saved = json.loads(path.read_bytes())
    run = Run(runs[0].machine, saved["machine_info"].get("audioref", {}).get("threads", 2), {}, {})
    for timing, row in zip(runs[0].timings, saved["benchmarks"], strict=True):
        if (timing.role == "reference" or _is_rival(timing)) and _is_steady(timing):
            case = f"{timing.group} | {timing.case} | {timing.device}"
            run.seconds.setdefault(case, {})[_OWN if timing.role == "reference" else timing.contender] = timing.median
            file = Path(row.get("fullname", "").partition("::")[0]).name
            run.tests.setdefault(case, []).append(f"{SUITE / file}::{row['name']}")
    return run


def best_times(tables: Iterable[Table]) -> Table:
    best: Table = {}
    for table in tables:
        for case, times in table.items():
            known = best.setdefault(case, {})
            known |= {name: min(seconds, known.get(name, seconds)) for name, seconds in times.items()}
    return best


def ratios(seconds: Table) -> Table:
    """For each case, the reference's time over each rival's."""
    return {
        case: {name: float(f"{times[_OWN] / rival:.3g}") for name, rival in times.items() if name != _OWN}
        for case, times in seconds.items()
        if _OWN in times and len(times) > 1
    }


def typical_ratios(runs: Iterable[Table]) -> Table:
    """Each ratio's median over the runs."""
    seen: dict[str, dict[str, list[float]]] = {}
    for seconds in runs:
        for case, rivals in ratios(seconds).items():
            for name, ratio in rivals.items():
                seen.setdefault(case, {}).setdefault(name, []).append(ratio)
    # The higher of two middle values, so that a tie keeps a suspect for one more run.
    return {case: {name: statistics.median_high(r) for name, r in rivals.items()} for case, rivals in seen.items()}


def stored(path: Path) -> Table:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
        if document["schema"] != SCHEMA:
            raise UsageError(f"the baseline {path} has schema {document['schema']!r}; this release reads {SCHEMA}")
        return {case: {name: float(r) for name, r in rivals.items()} for case, rivals in document["ratios"].items()}
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"can't read the baseline {path}: {error!r}") from None


def growth(found: Table, baseline: Table) -> dict[str, list[float]]:
    """For each case in both, the factor by which each of its ratios has grown."""
    factors = {
        case: [ratio / baseline[case][name] for name, ratio in rivals.items() if name in baseline.get(case, {})]
        for case, rivals in sorted(found.items())
    }
    return {case: grown for case, grown in factors.items() if grown}


def regressions(
    runs: list[Table], baseline: Table, tolerance: float, repeats: int, time_again: Callable[[Collection[str]], Table]
) -> dict[str, float]:
    """The cases that have regressed, each with the factor that most of its ratios reach."""
    # One rival that had a slow moment could hide a slowdown from the others' vote, so at first any ratio is enough.
    grown = growth(typical_ratios(runs), baseline)
    suspects = [case for case, factors in grown.items() if max(factors) > 1 + tolerance]
    for _ in range(repeats):
        if not suspects:
            break
        runs = [*runs, time_again(suspects)]
        suspects = list(_slower(runs, baseline, tolerance, suspects))
    return _slower(runs, baseline, tolerance, suspects)


def _slower(runs: list[Table], baseline: Table, tolerance: float, cases: Collection[str]) -> dict[str, float]:
    """A ratio that grows alone may only mean that a peer got faster.

    The median is misled by a few slow runs of ours, and the best times by one lucky run of a rival, so both must agree.
    """
    typical, best = growth(typical_ratios(runs), baseline), growth(ratios(best_times(runs)), baseline)
    factors = {case: min(statistics.median_low(typical[case]), statistics.median_low(best[case])) for case in cases}
    return {case: factors[case] for case in cases if factors[case] > 1 + tolerance}


def rerun(runs: list[Run], cases: Collection[str]) -> Table:
    """Each file in a new process, since what a process did before can slow one contender by half."""
    print(f"Cases to time again: {len(cases)}.", flush=True)
    ids = {case: tests for run in runs for case, tests in run.tests.items()}
    tests_by_file: dict[str, list[str]] = {}
    for case in cases:
        for test in ids[case]:
            tests_by_file.setdefault(test.partition("::")[0], []).append(test)
    return best_times(_time_tests(tests, runs[0].threads) for tests in tests_by_file.values())


def _time_tests(tests: list[str], threads: int) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "again.json")
        flags = ["-q", "--benchmark-quiet", f"--benchmark-json={saved}", f"--threads={threads}"]
        done = subprocess.run([sys.executable, "-m", "pytest", *tests, *flags], capture_output=True, text=True)
        if done.returncode:
            output = (done.stdout + done.stderr)[-2000:]
            raise UsageError(f"the cases couldn't be timed again; --repeats 0 does without:\n{output}")
        return measured(saved).seconds


def store_baseline(runs: list[Run], repeats: int, path: Path) -> None:
    """Repeats give the baseline the conditions that suspects get. Best times would keep one lucky run for ever."""
    saved = [run.seconds for run in runs]
    again = [rerun(runs, typical_ratios(saved)) for _ in range(repeats)]
    document = {"schema": SCHEMA, "machine": runs[0].machine, "ratios": typical_ratios([*saved, *again])}
    write_whole(path, json.dumps(document, indent=1) + "\n")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, nargs="+", help="one run, or several")
    parser.add_argument("--baseline", type=Path, default=BASELINE)
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="0.5 allows 1.5 times the stored ratio")
    parser.add_argument(
        "--repeats", type=int, help=f"times to time a suspect again ({REPEATS}), or with --update every case (0)"
    )
    parser.add_argument("--update", action="store_true", help="store these results as the baseline")
    arguments = parser.parse_args(argv)
    try:
        runs = [measured(path) for path in arguments.results]
        if arguments.update:
            store_baseline(runs, arguments.repeats or 0, arguments.baseline)
            return 0
        baseline = stored(arguments.baseline)
        saved = [run.seconds for run in runs]
        found = typical_ratios(saved)
        if not (compared := len(growth(found, baseline))):
            raise UsageError(f"{arguments.results[0]} and {arguments.baseline} have no case in common")
        repeats = REPEATS if arguments.repeats is None else arguments.repeats
        slower = regressions(saved, baseline, arguments.tolerance, repeats, lambda cases: rerun(runs, cases))
    except UsageError as error:
        print(f"gate: {error}", file=sys.stderr)
        return 2
    for case, factor in slower.items():
        print(f"SLOWER {factor:.2f}×  {case}")
    print(f"{len(slower)} of {compared} cases regressed; {len(found) - compared} have no baseline.")
    return int(bool(slower))


if __name__ == "__main__":
    sys.exit(main())
