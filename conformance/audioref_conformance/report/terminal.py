"""Progress and findings on the terminal."""

import itertools
import textwrap
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import cast

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.requirement import Rule
from audioref_conformance.engine.results import CHECKED, Result, Run
from audioref_conformance.report.pages.findings import Card, Findings, Hint
from audioref_conformance.report.pages.formats import SavedRun
from audioref_conformance.report.pages.verdicts import SubjectKey, Verdicts, tally
from audioref_conformance.report.wording import INDENT, LABELS, describe_evidence, describe_summary, printable

SIGN_OF_LIFE_SECONDS = 20.0
_STYLES = {"pass": "green", "fail": "bold red", "known": "yellow", "error": "bold magenta"}


def make_console(stderr: bool = False) -> Console:
    """Prints text as it is: no markup, and no wrapping that would break a command."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


class LiveProgress:
    """On stderr: a bar on a terminal. In a log, a line as each subject ends, and a sign of life now and then."""

    def __init__(self) -> None:
        self._console = make_console(stderr=True)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._total, self._latest = 0, "importing the targets"
        self._task = self._bar.add_task(self._latest, total=None)
        self._done: Counter[int] = Counter()
        self._lock, self._ended = threading.Lock(), threading.Event()

    def __enter__(self) -> "LiveProgress":
        if self._console.is_terminal:
            self._bar.start()
        else:
            threading.Thread(target=self._show_life, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        if self._console.is_terminal:
            self._bar.stop()

    def begin(self, plans: Sequence[SubjectPlan]) -> None:
        self._total, self._latest = sum(len(plan.rules) for plan in plans), "making the first calls"
        self._bar.update(self._task, total=self._total, description=self._latest)

    def __call__(self, plan: SubjectPlan, rule: Rule) -> None:
        with self._lock:
            self._done[id(plan)] += 1
            self._latest = printable(f"{plan.name}, after {rule.id}")
            self._bar.update(self._task, advance=1, description=self._latest)
            if not self._console.is_terminal and self._done[id(plan)] == len(plan.rules):
                self._console.print(printable(f"[{self._done.total()}/{self._total}] {plan.name}"))

    def _show_life(self) -> None:
        while not self._ended.wait(SIGN_OF_LIFE_SECONDS):
            with self._lock:
                self._console.print(f"[{self._done.total()}/{self._total}] still running: {self._latest}")


def print_run(run: Run, verbose: bool) -> None:
    console = make_console()
    verdicts = Verdicts([("", cast(SavedRun, run))])
    findings = Findings(verdicts)
    failures = [card for card in findings.cards if card.result.status == "fail"]
    for section, cards in itertools.groupby(failures, lambda card: card.section):
        console.print(f"{section}\n", style="bold underline")
        for card in cards:
            _print_card(console, card, findings.hints)
    checked_subjects = {row.subject for row in verdicts.rows if row.worst.status in CHECKED}
    for key, results in _beside_failures(verdicts, findings).items():
        for group in _worth_showing(results, verbose, key in checked_subjects):
            _print_results(console, key.name, group)
    table = Table("subject", "kind", "checked", "failed", "not applicable", "skipped", box=None, pad_edge=False)
    for subject in run.subjects:
        counts = tally(subject.results)
        cells = printable(subject.name), subject.kind, *(counts[key] for key in ("Checked", "Failed", "N/A", "Skipped"))
        table.add_row(*map(Text, cells))
    if not console.is_terminal:
        console.width = 200
    console.print(table, soft_wrap=False)
    console.print(f"\n{describe_summary(run)}", style="bold")
    if not run.summary["checked"]:
        console.print("Nothing was checked.", style="bold")


def _print_card(console: Console, card: Card, other_hints: list[Hint]) -> None:
    console.print(printable(card.headline), style="bold")
    if card.harm:
        console.print(textwrap.fill(printable(card.harm), 110, initial_indent="  ", subsequent_indent="  "))
    for finding in card.findings:
        name, (result, following, blocked, _) = finding.subject.name, finding.variants[0]
        hints = [hint.text for hint in other_hints if hint.subject == finding.subject and {*hint.ids} & {*blocked}]
        texts = [describe_evidence(name, result, blocked, [*finding.hints, *hints], rerun=True)]
        for text in texts + [describe_evidence(name, other) for other in following]:
            styled = Text(textwrap.indent(text, "  "))
            styled.stylize(_STYLES["fail"], 2, 7)
            console.print(styled)
    console.print()


def _beside_failures(verdicts: Verdicts, findings: Findings) -> dict[SubjectKey, list[Result]]:
    """Each subject's results that no failure's card has shown."""
    others: dict[SubjectKey, list[Result]] = defaultdict(list)
    for row in verdicts.rows:
        for label, result in row.results.items():
            finding = findings.of(row, label)
            if not (finding and finding.result.status == "fail"):
                others[row.subject].append(result)
    return others


def _worth_showing(results: list[Result], verbose: bool, any_checked: bool) -> list[list[Result]]:
    """Results that say something, in groups that say it once."""
    groups: dict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in results:
        quiet = (result.status == "pass" and not result.message) or result.status == "not_applicable"
        stands_alone = verbose or result.status in ("fail", "known") or result.unexpected_pass
        if verbose or result.hint or not (quiet and any_checked):
            groups[(result.id,) if stands_alone else (result.status, result.finding, result.hint)].append(result)
    return list(groups.values())


def _print_results(console: Console, subject: str, results: list[Result]) -> None:
    first = results[0]
    if len(results) == 1:
        text = describe_evidence(subject, first, hints=[first.hint])
    else:
        lines = [f"{LABELS[first.status]:<5} {len(results)} requirements  {subject}", first.finding]
        lines += [f"hint: {first.hint}"] if first.hint else []
        text = printable("\n".join(lines).replace("\n", f"\n{INDENT}"))
    styled = Text(f"{text}\n" if "\n" in text else text)
    styled.stylize(_STYLES.get(first.status, "dim"), 0, 5)
    console.print(styled)
