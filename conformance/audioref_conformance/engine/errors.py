"""The ways in which a check ends early."""

import difflib
from collections.abc import Iterable

from audioref_conformance.engine.chart import Chart


class UsageError(ValueError):
    """The call is wrong: a target, option or file can't be used. The message says why, and needs no traceback."""


class Violation(AssertionError):
    """The subject broke the rule. The message gives the values at fault, and ``chart`` may show them."""

    def __init__(self, message: str, chart: Chart | None = None) -> None:
        super().__init__(message)
        self.chart = chart


class Interruption(BaseException):
    """Ends a requirement at once, without shrinking. Not an ``Exception``, so that no handler swallows it."""


class AdapterError(Interruption):
    """What the subject gave doesn't keep its kind's contract.

    On the first, plain call the adapter is at fault, and nothing can be said of the implementation. Once that call has
    gone well, malformed output is a failure of the subject.
    """


class NotApplicable(Interruption):
    """A trait or a missing optional feature rules the requirement out."""


class Skipped(Interruption):
    """This machine can't run the requirement."""


class CheckError(Interruption):
    """The check itself went wrong, which is no evidence against the subject."""


class RankFault(Interruption):
    """A rank or a second interpreter raised, hung or died. Repeats would cost processes, so nothing is shrunk."""

    def __init__(self, message: str, cause: str = "", chart: dict | None = None) -> None:
        super().__init__(message)
        self.cause, self.chart = cause, chart


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of ``known``, with a space before it; or nothing."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
