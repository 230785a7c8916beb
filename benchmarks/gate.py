"""The regression gate: python benchmarks/gate.py RESULTS.json [--update]

Absolute times drift, so it compares ratios: the reference's time over that of each peer and limit timed in the same
run. A case has regressed when every one of its ratios is worse than the stored one by more than the tolerance; one
ratio alone may only mean that a peer got faster. Exit 0: none has. Exit 1: one has. Exit 2: the call is wrong.
"""

import argparse
import json
import sys
from pathlib import Path

from audioref_conformance import UsageError
from audioref_conformance.report.files import write_whole
from audioref_conformance.report.pages import load_results

SCHEMA = 1
BASELINE = Path(__file__).with_name("baseline.json")
TOLERANCE = 1.0

Ratios = dict[str, dict[str, float]]


def measured(path: Path) -> tuple[str, Ratios]:
    """The machine, and for each case the reference's time over each rival's."""
    runs = load_results([path]).benchmarks
    if not runs:
        raise UsageError(f"{path} holds no benchmarks")
    ratios = {}
    for case in (case for group in runs[0].groups for case in group.cases if case.baseline.role == "reference"):
        own = case.baseline
        # Our other backends share code with the reference, so they would slow down along with it.
        rivals = [t for t in case.timings if t.role in ("peer", "limit") and not t.contender.startswith("audioref")]
        # Copies between CPU replicas are timed by the allocator's state, and vary threefold on unchanged code.
        if rivals and own.device != "cpu replicas":
            key = f"{own.group} | {own.case} | {own.device}"
            ratios[key] = {rival.contender: float(f"{own.median / rival.median:.3g}") for rival in rivals}
    return runs[0].machine, ratios


def stored(path: Path) -> Ratios:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
        if document["schema"] != SCHEMA:
            raise UsageError(f"the baseline {path} has schema {document['schema']!r}; this release reads {SCHEMA}")
        return {case: {name: float(r) for name, r in ratios.items()} for case, ratios in document["ratios"].items()}
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"can't read the baseline {path}: {error!r}") from None


def slowdowns(now: Ratios, before: Ratios) -> dict[str, float]:
    """For each case in both, the least that any of its ratios has grown by."""
    changes = {
        case: [now[case][n] / r for n, r in before[case].items() if n in now[case]] for case in now.keys() & before
    }
    return {case: min(factors) for case, factors in sorted(changes.items()) if factors}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--baseline", type=Path, default=BASELINE)
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="0.5 allows 1.5 times the stored ratio")
    parser.add_argument("--update", action="store_true", help="store these results as the baseline")
    arguments = parser.parse_args(argv)
    try:
        machine, now = measured(arguments.results)
        if arguments.update:
            document = {"schema": SCHEMA, "machine": machine, "ratios": now}
            write_whole(arguments.baseline, json.dumps(document, indent=1) + "\n")
            return 0
        if not (factors := slowdowns(now, stored(arguments.baseline))):
            raise UsageError(f"{arguments.results} and {arguments.baseline} have no case in common")
    except UsageError as error:
        print(f"gate: {error}", file=sys.stderr)
        return 2
    slower = {case: factor for case, factor in factors.items() if factor > 1 + arguments.tolerance}
    for case, factor in slower.items():
        print(f"SLOWER {factor:.2f}×  {case}")
    print(f"{len(slower)} of {len(factors)} cases regressed; {len(now) - len(factors)} have no baseline.")
    return int(bool(slower))


if __name__ == "__main__":
    sys.exit(main())
