"""Progress and rows, for a terminal or a log."""

import math
import sys
import time
from collections.abc import Collection

from rich.console import Console
from rich.table import Table
from rich.text import Text

from audioref_conformance.engine.figures import duration, number
from audioref_conformance.report.pages.timings import Benchmarks, Group, figure, spread
from audioref_conformance.report.terminal import make_console
from audioref_conformance.report.wording import printable

_SECONDS_BETWEEN_LOG_LINES = 2.0


class Progress:
    """On stderr: one changing line on a terminal, and in a log a line now and then."""

    def __init__(self) -> None:
        self._console = Console(file=sys.stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._status = self._console.status("importing")
        self._shown_at = -math.inf

    def __enter__(self) -> None:
        if self._console.is_terminal:
            self._status.start()

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._status.stop()

    def show(self, text: str) -> None:
        if self._console.is_terminal:
            self._status.update(Text(printable(text)))
        elif time.monotonic() - self._shown_at > _SECONDS_BETWEEN_LOG_LINES:
            self._shown_at = time.monotonic()
            self._console.print(printable(text))


def print_rows(run: Benchmarks, but_notes: Collection[str] = ()) -> None:
    console = make_console()
    # A table that is squeezed loses digits. A long line only wraps.
    console.width = max(console.width, 240)
    console.print(printable(f"Measured on {run.machine}."))
    for group in run.groups:
        console.print(printable(f"\n{group.title}"), style="bold")
        console.print(_table(group))
        for note in group.notes:
            if note not in but_notes:
                console.print(printable(note))
    console.print()


def _table(group: Group) -> Table:
    headings = ["case", "contender", "time", f"÷ {group.baseline_name}", *group.figure_labels]
    rows = []
    for case in group.cases:
        for timing in case.timings:
            ratio = case.ratio(timing)
            rows.append(
                [
                    case.title if timing is case.timings[0] else "",
                    timing.contender + (" (limit)" if timing.role == "limit" else ""),
                    f"{duration(timing.median)} {spread(timing)}",
                    f"{number(ratio.value)}×" if ratio else "",
                    *(figure(timing.figures.get(label)) for label in group.figure_labels),
                ]
            )
    used = [place for place in range(len(headings)) if any(row[place] for row in rows)]
    table = Table(box=None, pad_edge=False)
    for place in used:
        is_figure = place > 3
        table.add_column(
            Text(headings[place]), justify="left" if place < 2 else "right", max_width=10 if is_figure else None
        )
    for row in rows:
        table.add_row(*(Text(printable(row[place])) for place in used))
    return table
