"""What the shared requirements ask of each kind: the runs of the training loop to judge, and what its tails explain."""

import abc
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from audioref_conformance import laws
from audioref_conformance.kinds.data.dealing.resuming import Interruptions
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Trial, Violation
from audioref_conformance.traces import Trace
from audioref_conformance.traces.recording import Setup

Judge = Callable[[Trace], None]

REPEATS_MEANING = (
    "True if an epoch repeats some items and leaves out others on purpose, as with repeated augmentation or weighted "
    "draws with replacement."
)
REPEATS_HINT = "it repeats items even on one process; if that is meant, declare repeats=True"


class Dealer(abc.ABC):
    """One subject in the training loop.

    Attributes:
        why_one_epoch: The reason that a trace of it may lack later epochs.
    """

    trial: Trial[Any]
    why_one_epoch: ClassVar[str]

    @abc.abstractmethod
    def trace(self, setup: Setup, epochs: int | None = None) -> Trace:
        """By default, of a few epochs."""

    @abc.abstractmethod
    def traces(self) -> Iterable[Trace]:
        """Those on which the ranks' shares are judged."""

    @abc.abstractmethod
    def with_tail(self, trace: Trace, padded: bool) -> tuple[Trace, laws.Tail]:
        """``trace`` with the items that each epoch should read once, and how much it may repeat, or else leave out."""

    @abc.abstractmethod
    def repeating_traces(self) -> Iterable[Trace]:
        """Of a subject that repeats items on purpose, on more ranks than repeated augmentation has copies."""

    @abc.abstractmethod
    def shuffled_setups(self) -> Iterable[Setup]:
        """Those in which each epoch should have its own order."""

    @abc.abstractmethod
    def sharded_setup(self) -> Setup:
        """One in which another deal gives a rank a tenth of other items."""

    @abc.abstractmethod
    def interruptions(self) -> Iterable[Interruptions]: ...

    def sharded_traces(self) -> Iterable[Trace]:
        """Those on which the ranks' steps are counted."""
        return self.traces()

    def need_each_once(self) -> None:  # noqa: B027
        """Rule the requirement out if only a run shows that the subject repeats items on purpose."""

    def announce(self, trace: Trace) -> None:  # noqa: B027
        """Name ``trace`` as the example, unless the requirement's input does."""

    def judge_each(self, judge: Judge, traces: Iterable[Trace]) -> None:
        """Not applicable if the law sees too little in every one of ``traces``."""
        reason = "its traits leave no run to judge"
        for trace in traces:
            self.announce(trace)
            try:
                judge(trace)
                reason = ""
            except Skipped as too_little:
                reason = reason and str(too_little)
        if reason:
            raise NotApplicable(reason)

    def judge_over_epochs(self, judge: Judge, setup: Setup) -> None:
        """Only if a few epochs leave the law open are as many read as it takes."""
        for epochs in (None, 6, laws.CORRELATED_EPOCHS):
            trace = self.trace(setup, epochs)
            if len(trace.epochs) < 2:
                raise NotApplicable(self.why_one_epoch)
            try:
                return judge(trace)
            except Skipped:
                if epochs == laws.CORRELATED_EPOCHS:
                    raise

    def judge_new_orders(self, judge: Judge, setup: Setup) -> None:
        """As ``judge_over_epochs``, for a law that a subject which never reshuffles would break too."""
        self.trace(setup)  # First, so that malformed output isn't taken for a repeated order.
        try:
            self.judge_over_epochs(laws.epochs_reshuffle, setup)
        except Violation:
            raise NotApplicable("it repeats an order exactly, which is for `reshuffles`") from None
        self.judge_over_epochs(judge, setup)
