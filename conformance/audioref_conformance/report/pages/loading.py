"""Reads conformance JSON and pytest-benchmark JSON, and refuses anything else by name."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.results import SCHEMA, STATUSES, Result, Run, SubjectReport
from audioref_conformance.report.pages.fields import Fields, Malformed, is_number
from audioref_conformance.report.pages.timings import ROLES, Benchmarks, Timing

BENCHMARK_SCHEMA = 1
_TEXTS = ("message", "example", "rerun", "rule", "harm", "tier", "known_reason")


@dataclass
class Results:
    """Conformance runs, each after the name of its file, and benchmark runs."""

    runs: list[tuple[str, Run]] = field(default_factory=list)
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
    _add(results, run_json, "the run", "this run")
    return results


def _read_json(path: Path) -> Any:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    if not data.strip():
        raise UsageError(f"{path} is empty. pytest-benchmark leaves it so when no benchmark was timed")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        problem = "is truncated or malformed JSON" if data.lstrip()[:1] in b"{[" else "is not JSON"
        raise UsageError(f"{path} {problem}: {error}") from None


def _add(results: Results, data: Any, name: str, source: str) -> None:
    keys = data.keys() if isinstance(data, dict) else set()
    try:
        # A later schema may have moved `subjects`, so any one of our other keys is enough.
        if "schema" in keys and not keys.isdisjoint({"subjects", "environment", "summary"}):
            results.runs.append((source, _run(Fields(data), name)))
        elif keys >= {"benchmarks", "machine_info"}:
            results.benchmarks.append(_benchmarks(Fields(data), name, source))
        else:
            raise UsageError(f"{name} holds neither the results of `audioref check --json` nor pytest-benchmark's")
    except Malformed as error:
        raise UsageError(f"{name} is malformed: {error}") from None


def _check_schema(fields: Fields, known: int, name: str) -> None:
    schema = fields.values.get("schema", known)
    if type(schema) is not int or schema < 1:
        raise Malformed(f"schema must be a whole number from 1, got {schema!r}")
    if schema > known:
        raise UsageError(f"{name} has schema {schema}, and this audioref reads up to {known}: upgrade audioref")


def _run(top: Fields, name: str) -> Run:
    _check_schema(top, SCHEMA, name)
    subjects = [
        SubjectReport(
            subject.text("name"),
            subject.text("kind"),
            subject.text("target", ""),
            results=[_result(result) for result in subject.objects("results")],
        )
        for subject in top.objects("subjects")
    ]
    for subject in subjects:
        if len({result.id for result in subject.results}) < len(subject.results):
            raise Malformed(f"subject {subject.name!r} has two results for one requirement")
    return Run(top.object("environment").values, subjects)


def _result(fields: Fields) -> Result:
    texts: dict[str, Any] = {key: fields.text(key, "") for key in _TEXTS}
    level, status = fields.choice("level", ("must", "should")), fields.choice("status", STATUSES)
    return Result(fields.text("id"), level, status, **texts)


def _benchmarks(top: Fields, name: str, source: str) -> Benchmarks:
    return Benchmarks(source, _machine(top), [_timing(row, name) for row in top.objects("benchmarks")])


def _machine(top: Fields) -> str:
    machine = top.object("machine_info")
    ours, cpu = machine.object("audioref", {}).values, machine.values.get("cpu")
    gpus = ours.get("gpu")
    names = list(map(str, gpus)) if isinstance(gpus, list) else []
    facts = [
        f"torch {ours['torch']}" if "torch" in ours else "",
        f"Python {machine.values['python_version']}" if "python_version" in machine.values else "",
        ours.get("cpu") or (cpu.get("brand_raw") if isinstance(cpu, dict) else ""),
        f"{ours['threads']} thread{'s' * (ours['threads'] != 1)}" if "threads" in ours else "",
        *(f"{names.count(gpu)} × {gpu}" for gpu in dict.fromkeys(names)),
        "no GPU" if gpus == [] else "",
    ]
    return ", ".join(str(fact) for fact in facts if fact) or "an unknown machine"


def _timing(row: Fields, name: str) -> Timing:
    stats, extra = row.object("stats"), row.object("extra_info", {})
    median = stats.seconds("median")
    times = median, min(median, stats.seconds("q1", median)), max(median, stats.seconds("q3", median))
    group = row.text("group", "") or row.text("name").partition("[")[0]
    if not extra.values.keys() >= {"schema", "contender"}:
        plain = {key: value for key, value in extra.values.items() if not isinstance(value, dict | list)}
        return Timing(group, row.text("name"), *times, figures=plain)
    _check_schema(extra, BENCHMARK_SCHEMA, name)
    size = extra.values.get("size")
    return Timing(
        group,
        extra.text("contender"),
        *times,
        case=extra.text("case", ""),
        role=extra.choice("role", ROLES),
        device=extra.text("device", ""),
        size=size if is_number(size) else None,
        size_label=extra.text("size_label", ""),
        figures=extra.object("figures", {}).values,
    )
