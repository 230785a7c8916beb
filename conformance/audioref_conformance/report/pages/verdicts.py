"""Conformance runs side by side: one column for each environment, and what stands out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from audioref_conformance.engine.results import CHECKED, Result, Run, SubjectReport

# Every state has a sign and a word, so that none depends on colour. The most urgent comes first.
MARKS = {
    "error": "! ERROR",
    "fail": "✗ FAIL",
    "xpass": "↑ xpass",
    "known": "△ known",
    "skipped": "○ skip",
    "not_applicable": "– n/a",
    "pass": "✓ pass",
}
MEANINGS = {
    "pass": "checked, and it holds",
    "fail": "checked, and it is broken",
    "known": "broken, and listed as a known failure",
    "xpass": "listed as a known failure, but it holds",
    "error": "the adapter or the suite went wrong",
    "skipped": "this machine couldn't check it",
    "not_applicable": "a trait or a missing feature rules it out",
}
_NOTABLE = ("error", "fail", "xpass", "known")
_DISTINGUISHING = ("device", "python", "seed", "profile", "platform", "audioref")


def state(result: Result) -> str:
    return "xpass" if result.unexpected_pass else result.status


class SubjectKey(NamedTuple):
    kind: str
    name: str


@dataclass
class Column:
    """The results of one environment, from one file or several."""

    environment: dict[str, Any]
    source: str
    label: str = ""
    results: dict[tuple[SubjectKey, str], Result] = field(default_factory=dict)


@dataclass
class Row:
    """One requirement on one subject, with its result in each column that has one."""

    subject: SubjectKey
    id: str
    results: dict[str, Result] = field(default_factory=dict)

    @property
    def states(self) -> set[str]:
        return {state(result) for result in self.results.values()}

    @property
    def worst(self) -> Result:
        return min(self.results.values(), key=_urgency)


@dataclass
class Finding:
    """One thing to act on. An adapter's error, which repeats for each of its requirements, is one finding."""

    subject: SubjectKey
    ids: list[str] = field(default_factory=list)
    by_column: dict[str, Result] = field(default_factory=dict)

    @property
    def result(self) -> Result:
        return next(iter(self.by_column.values()))

    @property
    def variants(self) -> list[tuple[Result, list[str]]]:
        """Each distinct example and message, with the columns that gave it."""
        columns = defaultdict(list)
        for label, result in self.by_column.items():
            columns[result.finding].append(label)
        return [(self.by_column[labels[0]], labels) for labels in columns.values()]

    @property
    def title(self) -> str:
        return self.ids[0] if len(self.ids) == 1 else f"{len(self.ids)} requirements"


class Verdicts:
    def __init__(self, runs: Sequence[tuple[str, Run]]) -> None:
        self.columns = _columns(runs)
        rows: dict[tuple[SubjectKey, str], Row] = {}
        for column in self.columns:
            for key, result in column.results.items():
                rows.setdefault(key, Row(*key)).results[column.label] = result
        self.rows = list(rows.values())

    @cached_property
    def differences(self) -> list[Row]:
        """Rows whose state depends on the environment, those with two real verdicts first."""
        differing = (row for row in self.rows if len(row.states) > 1)
        return sorted(differing, key=lambda row: (len(row.states & {*_NOTABLE, "pass"}) < 2, _urgency(row.worst)))

    @cached_property
    def findings(self) -> list[Finding]:
        found: dict[tuple[object, ...], Finding] = {}
        for row in self.rows:
            for label, result in row.results.items():
                if state(result) in _NOTABLE:
                    cause = result.finding if result.status == "error" else row.id
                    finding = found.setdefault((row.subject, state(result), cause), Finding(row.subject))
                    finding.by_column.setdefault(label, result)
                    if row.id not in finding.ids:
                        finding.ids.append(row.id)
        return sorted(found.values(), key=lambda finding: _urgency(finding.result))

    @cached_property
    def kinds(self) -> dict[str, list[Row]]:
        """The rows of each kind, the kinds with the most urgent result first."""
        rows = defaultdict(list)
        for row in self.rows:
            rows[row.subject.kind].append(row)
        worst = {kind: min(_urgency(row.worst)[0] for row in members) for kind, members in rows.items()}
        return dict(sorted(rows.items(), key=lambda item: min(worst[item[0]], len(_NOTABLE))))

    @property
    def headline(self) -> str:
        """Counts each requirement once for each subject, by its worst result."""
        worst = [row.worst for row in self.rows]
        counts = Counter(f"{each.level} fail" if each.status == "fail" else state(each) for each in worst)
        checked = sum(any(result.status in CHECKED for result in row.results.values()) for row in self.rows)
        names = {"error": "error", "must fail": "must failure", "should fail": "should failure"}
        names |= {"xpass": "unexpected pass", "known": "known failure"}
        parts = [counted(counts[key], name) for key, name in names.items() if counts[key]]
        verdict = ", ".join(parts) or ("No failures" if checked else "Nothing was checked")
        return (
            f"{verdict}. Checked {checked}/{len(worst)} on {counted(len({r.subject for r in self.rows}), 'subject')}."
        )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def tally(results: Iterable[Result]) -> dict[str, str]:
    """The cells of a summary table, by heading."""
    counts: Counter[str] = Counter(result.status for result in results)
    checked = f"{sum(counts[status] for status in CHECKED)}/{counts.total()}"
    names = {"fail": "Failed", "known": "Known", "error": "Errors", "skipped": "Skipped", "not_applicable": "N/A"}
    return {"Checked": checked} | {name: str(counts[status]) for status, name in names.items()}


class Grid:
    """A kind's requirements against its subjects. ``uniform`` ones pass throughout; ``mixed`` ones are worst first."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.subjects = list(dict.fromkeys(row.subject for row in rows))
        by_id: dict[str, dict[SubjectKey, Row]] = defaultdict(dict)
        for row in rows:
            by_id[row.id][row.subject] = row
        self.mixed: dict[str, list[Row | None]] = {}
        self.uniform: dict[str, list[Row | None]] = {}
        for id_, found in sorted(by_id.items(), key=lambda item: min(_urgency(r.worst) for r in item[1].values())):
            cells = [found.get(subject) for subject in self.subjects]
            (self.uniform if all(row and row.states == {"pass"} for row in cells) else self.mixed)[id_] = cells


def remarks(rows: Sequence[Row]) -> dict[tuple[str, str, str], list[str]]:
    """What was left unchecked and why: the requirements under each subject, state and reason."""
    grouped: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for row in rows:
        for result in row.results.values():
            if result.message and state(result) not in _NOTABLE:
                grouped[row.subject.name, state(result), result.message][row.id] = None
    return {key: list(ids) for key, ids in grouped.items()}


def _urgency(result: Result) -> tuple[int, bool]:
    return list(MARKS).index(state(result)), result.level != "must"


def _columns(runs: Sequence[tuple[str, Run]]) -> list[Column]:
    """Files of one environment share a column unless they repeat a check, so that no result hides another."""
    ambiguous = _names_shared_by_targets(runs)
    columns: list[Column] = []
    for source, run in runs:
        results: dict[tuple[SubjectKey, str], Result] = {}
        seen: Counter[SubjectKey] = Counter()
        for subject in run.subjects:
            key = _key(subject)
            if key in ambiguous and subject.target:
                key = key._replace(name=f"{key.name} ({subject.target})")
            seen[key] += 1
            key = key._replace(name=f"{key.name} #{seen[key]}") if seen[key] > 1 else key
            results.update({(key, result.id): result for result in subject.results})
        fitting = (c for c in columns if c.environment == run.environment and c.results.keys().isdisjoint(results))
        if (column := next(fitting, None)) is None:
            columns.append(column := Column(run.environment, source))
        column.results.update(results)
    columns.sort(key=lambda column: [int(n) for n in re.findall(r"\d{1,9}", str(column.environment.get("torch")))])
    _label(columns)
    return columns


def _key(subject: SubjectReport) -> SubjectKey:
    return SubjectKey(subject.kind, subject.name)


def _names_shared_by_targets(runs: Sequence[tuple[str, Run]]) -> set[SubjectKey]:
    # Across environments one subject's target may be spelt in two ways, so only neighbours count.
    targets = defaultdict(set)
    for _, run in runs:
        for subject in run.subjects:
            targets[repr(run.environment), _key(subject)].add(subject.target)
    return {key for (_, key), names in targets.items() if len(names) > 1}


def _label(columns: Sequence[Column]) -> None:
    """The torch version, and as little more as tells the columns apart."""
    for column in columns:
        column.label = f"torch {column.environment.get('torch', '?')}"
    for key in (*_DISTINGUISHING, "file", "number"):
        alike = defaultdict(list)
        for number, column in enumerate(columns, 1):
            value = {"file": column.source, "number": number}.get(key, column.environment.get(key, "?"))
            alike[column.label].append((column, str(value)))
        for group in alike.values():
            if len({value for _, value in group}) > 1:
                for column, value in group:
                    column.label += f", {value}" if key in ("device", "profile", "file") else f", {key} {value}"
