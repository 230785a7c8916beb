"""Conformance runs side by side: one column for each environment, and what stands out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from audioref_conformance.engine.results import CHECKED, Result, SubjectReport
from audioref_conformance.report.pages.formats import SavedResult, SavedRun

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
    "skipped": "this machine couldn't check it, or a failure blocked it",
    "not_applicable": "a trait or a missing feature rules it out",
}
NOTABLE = ("error", "fail", "xpass", "known")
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
    results: dict[tuple[SubjectKey, str], SavedResult] = field(default_factory=dict)
    targets: dict[SubjectKey, str] = field(default_factory=dict)


@dataclass
class Row:
    """One requirement on one subject, with its result in each column that has one."""

    subject: SubjectKey
    id: str
    results: dict[str, SavedResult] = field(default_factory=dict)

    @property
    def states(self) -> set[str]:
        return {state(result) for result in self.results.values()}

    @property
    def worst(self) -> Result:
        return min(self.results.values(), key=urgency)

    def marks(self, column_count: int) -> list[tuple[str, str]]:
        """For each distinct state, the rarest first: a column that has it, and a note on where it held."""
        groups = defaultdict(list)
        for label, result in self.results.items():
            groups[state(result)].append(label)
        marks = []
        for labels in sorted(groups.values(), key=len):
            where = [] if len(labels) == column_count else [label.removeprefix("torch ") for label in labels]
            if len(groups) == 2 and len(self.results) == column_count and len(where) > column_count / 2:
                where = ["elsewhere"]
            tiers = dict.fromkeys(filter(None, (self.results[label].tier for label in labels)))
            marks.append((labels[0], "; ".join([*where, *tiers])))
        return marks


class Verdicts:
    def __init__(self, runs: Sequence[tuple[str, SavedRun]]) -> None:
        self.columns = _columns(runs)
        self.labels = [column.label for column in self.columns]
        rows: dict[tuple[SubjectKey, str], Row] = {}
        for column in self.columns:
            for key, result in column.results.items():
                rows.setdefault(key, Row(*key)).results[column.label] = result
        self.rows = list(rows.values())

    @cached_property
    def differences(self) -> list[Row]:
        """Rows whose state depends on the environment, those with two real verdicts first."""
        differing = (row for row in self.rows if len(row.states) > 1)
        return sorted(differing, key=lambda row: (len(row.states & {*NOTABLE, "pass"}) < 2, urgency(row.worst)))

    @cached_property
    def kinds(self) -> dict[str, list[Row]]:
        """The rows of each kind, the kinds with the most urgent result first."""
        rows = defaultdict(list)
        for row in self.rows:
            rows[row.subject.kind].append(row)
        worst = {kind: min(urgency(row.worst)[0] for row in members) for kind, members in rows.items()}
        return dict(sorted(rows.items(), key=lambda item: min(worst[item[0]], len(NOTABLE))))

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
        worst = Counter(state(row.worst) for row in rows)
        self.totals = {key: worst[key] for key in MARKS if worst[key]}
        by_id: dict[str, dict[SubjectKey, Row]] = defaultdict(dict)
        for row in rows:
            by_id[row.id][row.subject] = row
        self.mixed: dict[str, list[Row | None]] = {}
        self.uniform: dict[str, list[Row | None]] = {}
        for id_, found in sorted(by_id.items(), key=lambda item: min(urgency(r.worst) for r in item[1].values())):
            cells = [found.get(subject) for subject in self.subjects]
            (self.uniform if all(row and row.states == {"pass"} for row in cells) else self.mixed)[id_] = cells
        self.all = self.mixed | self.uniform


def urgency(result: Result) -> tuple[int, bool]:
    return list(MARKS).index(state(result)), result.level != "must"


def _columns(runs: Sequence[tuple[str, SavedRun]]) -> list[Column]:
    """Files of one environment share a column unless they repeat a check, so that no result hides another."""
    ambiguous = _names_shared_by_targets(runs)
    columns: list[Column] = []
    for source, run in runs:
        results: dict[tuple[SubjectKey, str], SavedResult] = {}
        targets: dict[SubjectKey, str] = {}
        seen: Counter[SubjectKey] = Counter()
        for subject in run.subjects:
            key = _key(subject)
            if key in ambiguous and subject.target:
                key = key._replace(name=f"{key.name} ({subject.target})")
            seen[key] += 1
            key = key._replace(name=f"{key.name} #{seen[key]}") if seen[key] > 1 else key
            targets[key] = subject.target
            results.update({(key, result.id): result for result in subject.results})
        fitting = (c for c in columns if c.environment == run.environment and c.results.keys().isdisjoint(results))
        if (column := next(fitting, None)) is None:
            columns.append(column := Column(run.environment, source))
        column.results.update(results)
        column.targets.update(targets)
    columns.sort(key=lambda column: [int(n) for n in re.findall(r"\d{1,9}", str(column.environment.get("torch")))])
    _label(columns)
    return columns


def _key(subject: SubjectReport) -> SubjectKey:
    return SubjectKey(subject.kind, subject.name)


def _names_shared_by_targets(runs: Sequence[tuple[str, SavedRun]]) -> set[SubjectKey]:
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
