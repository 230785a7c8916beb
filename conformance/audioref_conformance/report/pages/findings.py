"""What there is to act on: one finding for each cause, the hints, and the reasons for what was not checked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from audioref_conformance.report.pages.formats import SavedResult
from audioref_conformance.report.pages.verdicts import NOTABLE, Column, Row, SubjectKey, Verdicts, state, urgency


class Variant(NamedTuple):
    """How a finding looked in the columns ``labels``. ``blocked`` holds the other requirements that its cause hit."""

    result: SavedResult
    blocked: tuple[str, ...]
    labels: list[str]


@dataclass
class Finding:
    """``ids`` has several entries only for an error that repeats word for word and names no cause."""

    subject: SubjectKey
    ids: list[str] = field(default_factory=list)
    by_column: dict[str, SavedResult] = field(default_factory=dict)
    blocked: dict[str, list[str]] = field(default_factory=dict)
    number: int = 0

    @property
    def result(self) -> SavedResult:
        return next(iter(self.by_column.values()))

    @property
    def title(self) -> str:
        return self.ids[0] if len(self.ids) == 1 else f"{len(self.ids)} requirements"

    @property
    def hints(self) -> list[str]:
        return list(dict.fromkeys(result.hint for result in self.by_column.values() if result.hint))

    @property
    def variants(self) -> list[Variant]:
        distinct: dict[tuple[object, ...], Variant] = {}
        for label, result in self.by_column.items():
            blocked = tuple(self.blocked[label])
            distinct.setdefault((result.finding, blocked), Variant(result, blocked, [])).labels.append(label)
        return list(distinct.values())


class Hint(NamedTuple):
    subject: SubjectKey
    text: str
    ids: list[str]
    labels: list[str]


class Findings:
    """``all`` has the most urgent finding first."""

    def __init__(self, verdicts: Verdicts) -> None:
        self._rows = verdicts.rows
        self._by_result: dict[tuple[SubjectKey, str, str], Finding] = {}
        found: dict[tuple[object, ...], Finding] = {}
        for column in verdicts.columns:
            for subject, lead, blocked in _by_cause(column):
                identity = lead.finding if lead.status == "error" and not lead.cause else lead.id
                finding = found.setdefault((subject, state(lead), identity), Finding(subject))
                finding.by_column.setdefault(column.label, lead)
                finding.blocked[column.label] = blocked
                if lead.id not in finding.ids:
                    finding.ids.append(lead.id)
                self._by_result.update({(subject, id_, column.label): finding for id_ in (lead.id, *blocked)})
        self.all = sorted(found.values(), key=lambda finding: urgency(finding.result))
        for number, finding in enumerate(self.all, 1):
            finding.number = number

    def of(self, row: Row, label: str) -> Finding | None:
        """The finding that accounts for the row's result in this column."""
        return self._by_result.get((row.subject, row.id, label))

    @cached_property
    def hints(self) -> list[Hint]:
        """Each subject's distinct hints, but for those that a failure's own finding shows."""
        hints: dict[tuple[SubjectKey, str], Hint] = {}
        for row in self._rows:
            for label, result in row.results.items():
                finding = self.of(row, label)
                is_shown = finding and result.status in ("fail", "known") and result.hint in finding.hints
                if result.hint and not is_shown:
                    hint = hints.setdefault((row.subject, result.hint), Hint(row.subject, result.hint, [], []))
                    hint.ids.append(row.id)
                    hint.labels.append(label)
        return [hint._replace(ids=_distinct(hint.ids), labels=_distinct(hint.labels)) for hint in hints.values()]

    def remarks(self, rows: Sequence[Row]) -> dict[tuple[str, str, str], list[str]]:
        """The messages that no finding accounts for: the requirements under each subject, state and message."""
        grouped = defaultdict(list)
        for row in rows:
            for label, result in row.results.items():
                if result.message and not self.of(row, label):
                    grouped[row.subject.name, state(result), result.message].append(row.id)
        return {key: _distinct(ids) for key, ids in grouped.items()}


def _by_cause(column: Column) -> list[tuple[SubjectKey, SavedResult, list[str]]]:
    """Each result that heads a finding, after its subject, and the ids of the others that share its cause."""
    groups = defaultdict(list)
    for (subject, id_), result in column.results.items():
        is_shared = result.cause and result.status in ("fail", "error", "skipped")
        groups[subject, ("cause", result.cause) if is_shared else ("id", id_)].append(result)
    leads = []
    for (subject, _), results in groups.items():
        if notable := [result for result in results if state(result) in NOTABLE]:
            lead = next((each for each in notable if each.status == "fail" and each.level == "must"), notable[0])
            leads.append((subject, lead, [result.id for result in results if result is not lead]))
    return leads


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
