"""A rehearsal's progress and summary on the terminal."""

import time
from collections.abc import Sequence

from rich.status import Status
from rich.text import Text

from audioref_conformance.report.terminal import make_console
from audioref_conformance.report.wording import printable

_SECONDS_BETWEEN_LINES = 5.0


class StatusLine:
    """On stderr: one line that changes on a terminal. In a log, a new line every few seconds."""

    def __init__(self) -> None:
        self._console = make_console(stderr=True)
        self._status = Status("starting", console=self._console)
        self._began = time.monotonic()
        self._printed = float("-inf")

    def __enter__(self) -> "StatusLine":
        if self._console.is_terminal:
            self._status.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._status.stop()

    def __call__(self, status: str) -> None:
        now = time.monotonic()
        line = f"[{now - self._began:3.0f} s] {status}"
        self._status.update(Text(line))
        if not self._console.is_terminal and now - self._printed > _SECONDS_BETWEEN_LINES:
            self._printed = now
            self._console.print(line)


def print_sentences(heading: str, sentences: Sequence[str]) -> None:
    console = make_console()
    console.print(heading, style="bold")
    console.print(printable("".join(f"  {sentence}\n" for sentence in sentences)))
