"""What there is to act on: one card for each cause, the hints, and the reasons for what was not checked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from audioref_conformance.report.headlines import explains, headline, rule_headline, stops_the_run
from audioref_conformance.report.pages.formats import SavedResult
from audioref_conformance.report.pages.verdicts import NOTABLE, Column, Row, SubjectKey, Verdicts, state, urgency


class Cause(NamedTuple):
    """A subject's results that have one cause.

    Attributes:
        result: The one that stands for them all.
        following: Other failures, each with evidence of its own.
        blocked: The ids of those that only met the same exception, hang or malformed output.
        labels: The columns in which it looked like this.
    """

    result: SavedResult
    following: tuple[SavedResult, ...]
    blocked: tuple[str, ...]
    labels: list[str]


@dataclass
class Finding:
    """One cause in one subject. ``ids`` has several entries only for an error that repeats and names no cause."""

    subject: SubjectKey
    target: str
    ids: list[str] = field(default_factory=list)
    by_column: dict[str, Cause] = field(default_factory=dict)
    number: int = 0

    @property
    def result(self) -> SavedResult:
        return self.variants[0].result

    @property
    def title(self) -> str:
        return self.ids[0] if len(self.ids) == 1 else f"{len(self.ids)} requirements"

    @property
    def hints(self) -> list[str]:
        results = (result for cause in self.by_column.values() for result in (cause.result, *cause.following))
        return _distinct(result.hint for result in results if result.hint)

    @property
    def variants(self) -> list[Cause]:
        """One for each way that it looked."""
        distinct: dict[tuple[object, ...], Cause] = {}
        for label, cause in self.by_column.items():
            evidence = tuple(result.finding for result in (cause.result, *cause.following))
            distinct.setdefault((evidence, cause.blocked), cause._replace(labels=[])).labels.append(label)
        return list(distinct.values())


@dataclass
class Card:
    """One thing that is wrong, with its finding in each subject that shows it."""

    findings: list[Finding]

    @property
    def result(self) -> SavedResult:
        return self.findings[0].result

    @property
    def headline(self) -> str:
        return headline(self.result)

    @property
    def harm(self) -> str:
        if self.result.status not in ("fail", "known"):
            return ""
        # The harm of the rule that happened to come first isn't that of an exception that many rules met.
        is_general = stops_the_run(self.result) and self.findings[0].variants[0].blocked
        return "Training stops when it meets such an input." if is_general else self.result.harm

    @property
    def section(self) -> str:
        if self.result.status == "fail":
            return "Wrong results and crashes" if self.result.level == "must" else "Hazards"
        return "Checks that couldn't run" if self.result.status == "error" else "Known failures"


class Hint(NamedTuple):
    subject: SubjectKey
    text: str
    ids: list[str]
    labels: list[str]


class Findings:
    """``cards`` has the most urgent first. Of failures, silent ones come before those that stop a run."""

    def __init__(self, verdicts: Verdicts) -> None:
        self._rows = verdicts.rows
        self._by_result: dict[tuple[SubjectKey, str, str], Finding] = {}
        found: dict[tuple[object, ...], Finding] = {}
        for column in verdicts.columns:
            for subject, cause in _causes(column):
                lead = cause.result
                identity = lead.finding if lead.status == "error" and not lead.cause else lead.id
                finding = found.setdefault((subject, state(lead), identity), Finding(subject, column.targets[subject]))
                finding.by_column.setdefault(column.label, cause)
                if lead.id not in finding.ids:
                    finding.ids.append(lead.id)
                ids = (lead.id, *(each.id for each in cause.following), *cause.blocked)
                self._by_result.update({(subject, id_, column.label): finding for id_ in ids})
        self.cards = _cards(sorted(found.values(), key=lambda each: (urgency(each.result), stops_the_run(each.result))))
        for number, finding in enumerate((finding for card in self.cards for finding in card.findings), 1):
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


def _causes(column: Column) -> Iterator[tuple[SubjectKey, Cause]]:
    by_subject = defaultdict(list)
    for (subject, _), result in column.results.items():
        by_subject[subject].append(result)
    for subject, results in by_subject.items():
        groups = defaultdict(list)
        for result in results:
            groups[_cause_key(_root(result, results))].append(result)
        for group in groups.values():
            if notable := [result for result in group if state(result) in NOTABLE]:
                lead = next((each for each in notable if each.status == "fail" and each.level == "must"), notable[0])
                yield subject, _cause(_root(lead, group), group, column.label)


def _cause_key(result: SavedResult) -> tuple[str, str]:
    if result.cause and result.status in ("fail", "error", "skipped"):
        return "cause", result.cause
    # Failures that one trait or hook would mend have that as their cause.
    return ("hint", result.hint) if result.hint and result.status == "fail" else ("id", result.id)


def _root(result: SavedResult, results: Sequence[SavedResult]) -> SavedResult:
    """The failure that explains ``result``, or else itself."""
    return next((_root(other, results) for other in results if explains(other, result)), result)


def _cause(lead: SavedResult, group: Sequence[SavedResult], label: str) -> Cause:
    following, blocked = [], []
    for other in (result for result in group if result is not lead):
        repeats_the_lead = other.cause and (stops_the_run(lead) or other.message == lead.message)
        if other.status == "fail" and not repeats_the_lead:
            following.append(other)
        else:
            blocked.append(other.id)
    return Cause(lead, tuple(following), tuple(blocked), [label])


def _cards(findings: Sequence[Finding]) -> list[Card]:
    """A target's subjects of different kinds mostly wrap the same code, such as a quantiser and a stack of it.

    So those that break the same rule share a card. Subjects of one kind are different code, and each has its own.
    """
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.target, urgency(finding.result), rule_headline(finding.result) or id(finding)].append(finding)
    cards = []
    for group in alike.values():
        kinds_differ = len({finding.subject.kind for finding in group}) == len(group)
        cards += [Card(group)] if kinds_differ else [Card([finding]) for finding in group]
    return cards


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
