"""Reads conformance JSON and pytest-benchmark JSON, and refuses anything else by name."""

import json
import reprlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.results import SCHEMA
from audioref_conformance.report.pages import formats
from audioref_conformance.report.pages.timings import Benchmarks, Timing, is_number
from audioref_conformance.report.pages.verdicts import counted

BENCHMARK_SCHEMA = 1
T = TypeVar("T")


@dataclass
class Results:
    """Conformance runs, each after the name of its file, and benchmark runs."""

    runs: list[tuple[str, formats.SavedRun]] = field(default_factory=list)
    benchmarks: list[Benchmarks] = field(default_factory=list)


def load_results(paths: Sequence[Path]) -> Results:
    """Files written by ``audioref check --json`` and by ``pytest --benchmark-json``, in any mix."""
    if not paths:
        raise UsageError("there is nothing to report: name at least one results file")
    results = Results()
    distinct = list({Path(path).resolve(): Path(path) for path in paths}.values())
    names = [path.name for path in distinct]
    for path in distinct:
        _add(results, _read_json(path), str(path), path.name if names.count(path.name) == 1 else str(path))
    return results


def results_from_run(run_json: dict[str, Any]) -> Results:
    """One conformance run, in the form of ``Run.to_json``."""
    results = Results()
    # As its file would read: msgspec refuses subclasses, such as NumPy's float64, that `json` writes as plain values.
    _add(results, json.loads(json.dumps(run_json)), "the run", "this run")
    return results


def _read_json(path: Path) -> Any:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    if not data.strip():
        raise UsageError(f"{path} is empty. pytest-benchmark leaves it so when no benchmark was timed")
    # Not msgspec's parser: it refuses the NaN and the lone surrogates that Python writes in traits and messages.
    try:
        return json.loads(data, parse_int=_whole_number)
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a results file") from None
    except ValueError as error:
        problem = "is truncated or malformed JSON" if data.lstrip()[:1] in b"{[" else "is not JSON"
        raise UsageError(f"{path} {problem}: {error}") from None


def _whole_number(digits: str) -> float:
    # msgspec 0.19 takes an integer beyond the range of floats for -1. As infinity, it is refused by its place.
    return int(digits) if len(digits) < 300 else float(digits)


def _add(results: Results, data: Any, name: str, source: str) -> None:
    keys = data.keys() if isinstance(data, dict) else set()
    # A later schema may have moved `subjects`, so any one of our other keys is enough.
    if "schema" in keys and not keys.isdisjoint({"subjects", "environment", "summary"}):
        _check_schema(data, SCHEMA, name)
        run = _convert(data, formats.SavedRun, name)
        results.runs.append((source, replace(run, environment=_flat(run.environment))))
    elif keys >= {"benchmarks", "machine_info"}:
        file = _convert(data, formats.BenchmarkFile, name)
        timings = [_timing(row, name, f"$.benchmarks[{n}].extra_info") for n, row in enumerate(file.benchmarks)]
        results.benchmarks.append(Benchmarks(source, _describe(file.machine_info), timings))
    else:
        raise UsageError(f"{name} holds neither the results of `audioref check --json` nor pytest-benchmark's")


def _convert(data: Any, shape: type[T], name: str, place: str = "$") -> T:
    """``place`` is the path of ``data`` within the file ``name``."""
    try:
        return msgspec.convert(data, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem, _, within = str(error).partition(" - at `$")
        raise UsageError(f"{name} is malformed at {place}{within.rstrip('`')}: {problem}") from None


def _check_schema(data: Any, known: int, name: str, place: str = "$") -> None:
    schema = _convert(data, formats.Versioned, name, place).schema
    if schema > known:
        raise UsageError(f"{name} has schema {schema}, and this audioref reads up to {known}: upgrade audioref")


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    """Lists and objects become short text, since they may be of any size and depth."""
    return {key: reprlib.repr(value) if isinstance(value, dict | list) else value for key, value in values.items()}


def _describe(machine: formats.Machine) -> str:
    ours, cpu = machine.audioref or formats.OurMachine(), machine.cpu or formats.Cpu()
    facts = [
        f"torch {ours.torch}" if ours.torch else "",
        f"Python {machine.python_version}" if machine.python_version else "",
        ours.cpu or cpu.brand_raw,
        counted(ours.threads, "thread") if ours.threads else "",
        *(f"{count} × {gpu}" for gpu, count in Counter(ours.gpu).items()),
        "no GPU" if ours.gpu == [] else "",
    ]
    return ", ".join(filter(None, facts)) or "an unknown machine"


def _timing(row: formats.BenchmarkRow, name: str, place: str) -> Timing:
    known = [seconds for seconds in (row.stats.q1, row.stats.median, row.stats.q3) if seconds is not None]
    times = row.stats.median, min(known), max(known)
    group = row.group or row.name.partition("[")[0]
    if not row.extra_info.keys() >= {"schema", "contender"}:
        plain = {key: value for key, value in row.extra_info.items() if not isinstance(value, dict | list)}
        return Timing(group, row.name, *times, figures=plain)
    _check_schema(row.extra_info, BENCHMARK_SCHEMA, name, place)
    ours = _convert(row.extra_info, formats.OurRow, name, place)
    size = ours.size if is_number(ours.size) else None
    labels = ours.case, ours.role, ours.device
    return Timing(group, ours.contender, *times, *labels, size, ours.size_label, _flat(ours.figures), tuple(ours.notes))
