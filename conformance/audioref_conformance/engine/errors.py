"""The ways in which a check ends early."""


class UsageError(ValueError):
    """The call is wrong: a target, option or file can't be used. The message says why, and needs no traceback."""


class Violation(AssertionError):
    """The subject broke the rule. The message gives the values at fault."""


class Interruption(BaseException):
    """Ends a requirement at once, without shrinking. Not an ``Exception``, so that no handler swallows it."""


class AdapterError(Interruption):
    """The adapter doesn't keep its kind's contract, so nothing can be said of the implementation."""


class NotApplicable(Interruption):
    """A trait or a missing optional feature rules the requirement out."""


class Skipped(Interruption):
    """This machine can't run the requirement."""


class RankFault(Interruption):
    """A rank or a second interpreter raised, hung or died. Repeats would cost processes, so nothing is shrunk."""
