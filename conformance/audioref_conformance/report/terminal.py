"""Progress and findings on the terminal."""

import threading
from collections import Counter
from collections.abc import Sequence
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.results import CHECKED, Result, Run, SubjectReport
from audioref_conformance.report.wording import INDENT, LABELS, describe_result, describe_summary, printable

_STYLES = {"pass": "green", "fail": "bold red", "known": "yellow", "error": "bold magenta"}


def make_console(stderr: bool = False) -> Console:
    """Prints text as it is: no markup, and no wrapping that would break a command."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


class LiveProgress:
    """On stderr: a bar on a terminal, and otherwise a line as each subject ends."""

    def __init__(self, plans: Sequence[SubjectPlan]) -> None:
        self._console = make_console(stderr=True)
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._total = sum(len(plan.rules) for plan in plans)
        self._task = self._bar.add_task("", total=self._total)
        self._done: Counter[int] = Counter()
        self._lock = threading.Lock()

    def __enter__(self) -> "LiveProgress":
        self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def __call__(self, plan: SubjectPlan, result: Result) -> None:
        with self._lock:
            self._done[id(plan)] += 1
            self._bar.update(self._task, advance=1, description=printable(f"{plan.name}: {result.id}"))
            if not self._console.is_terminal and self._done[id(plan)] == len(plan.rules):
                self._console.print(printable(f"[{self._done.total()}/{self._total}] {plan.name}"))


def print_run(run: Run, verbose: bool) -> None:
    console = make_console()
    for subject in run.subjects:
        for results in _worth_showing(subject, verbose):
            _print_results(console, subject.name, results)
    table = Table("subject", "kind", "checked", "failed", "not applicable", "skipped", box=None, pad_edge=False)
    for subject in run.subjects:
        counts = Counter(result.status for result in subject.results)
        checked = f"{sum(counts[status] for status in CHECKED)}/{len(subject.results)}"
        cells = (
            printable(subject.name),
            subject.kind,
            checked,
            *(counts[s] for s in ("fail", "not_applicable", "skipped")),
        )
        table.add_row(*(Text(str(cell)) for cell in cells))
    if not console.is_terminal:
        console.width = 200
    console.print(table, soft_wrap=False)
    console.print(f"\n{describe_summary(run)}", style="bold")
    if not run.summary["checked"]:
        console.print("Nothing was checked.", style="bold")


def _worth_showing(subject: SubjectReport, verbose: bool) -> list[list[Result]]:
    """Results that say something. Those that share one cause, such as a wrong adapter, form one group."""
    nothing_checked = all(result.status not in CHECKED for result in subject.results)
    groups: dict[tuple[str, ...], list[Result]] = {}
    for result in subject.results:
        quiet = (result.status == "pass" and not result.message) or result.status == "not_applicable"
        if verbose or nothing_checked or not quiet:
            apart = verbose or result.status in ("fail", "known") or result.unexpected_pass
            groups.setdefault((result.status, result.finding, result.id if apart else ""), []).append(result)
    return list(groups.values())


def _print_results(console: Console, subject: str, results: list[Result]) -> None:
    first = results[0]
    if len(results) == 1:
        text = describe_result(subject, first)
    else:
        heading = f"{LABELS[first.status]:<5} {len(results)} requirements  {subject}"
        text = printable(f"{heading}\n{first.finding}".replace("\n", f"\n{INDENT}"))
    styled = Text(text + "\n" * ("\n" in text))
    styled.stylize(_STYLES.get(first.status, "dim"), 0, 5)
    console.print(styled)
