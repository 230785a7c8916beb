"""Calls a meter of either kind as one series of values, alone or on ranks."""

import contextlib
import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple, cast

from torch import Tensor
from typing_extensions import Self

from audioref_conformance.kinds.meters.oracle import expect_average
from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable, Trial, brief, require_attributes

_COLLECTIVES = ("all_", "reduce", "gather", "broadcast", "barrier")
# Enough to hold every value that the ranks get.
SIZE_ON_RANKS = 10


class Meter(ABC):
    """A new subject. ``adds`` is the name of the method that takes its values."""

    adds: str

    def __init__(self, trial: Trial[Any], size: int) -> None:
        if trial.traits.decay is not None and not 0 < trial.traits.decay < 1:
            raise AdapterError(f"the trait decay must lie between 0 and 1, got {trial.traits.decay}")
        self.trial, self.size, self.subject = trial, size, trial.call(size)
        require_attributes(self.subject, self.adds)

    @classmethod
    def for_ranks(cls, trial: Trial[Any]) -> Callable[[Trial[Any], int], Self]:
        """What a rank calls to make one."""
        return cls

    @abstractmethod
    def give(self, value: Any, **weight: int) -> None:
        """Add ``value`` as it is."""

    @abstractmethod
    def average(self) -> float: ...

    def add(self, *values: float, **weight: int) -> None:
        """Add numbers, in the form that the subject is written for."""
        for value in values:
            self.give(value, **weight)

    def average_after(self, values: list[float]) -> float:
        self.add(*values)
        return self.average()

    def reduce(self) -> float | None:
        """The average over ranks, which every rank asks for and only rank 0 needs to get."""
        return self.average()

    def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.trial.enter(lambda: getattr(self.subject, method)(*args, **kwargs))

    def need_weight(self) -> None:
        add = getattr(self.subject, self.adds)
        # A built-in, such as a deque's append, may have no signature.
        if inspect.isbuiltin(add) or "weight" not in inspect.signature(add).parameters:
            raise NotApplicable("it takes no argument named weight")

    def expect_average_of(self, history: list[float], what: str = "the average", largest: float = 100.0) -> None:
        expect_average(self.trial, self.average(), history, what, self.size, largest)


class Reduced(NamedTuple):
    """Rank 0's average, and whether the subject called ``torch.distributed``."""

    average: float
    talks_when_adding: bool
    talks_when_reading: bool


def reduced_on_ranks(
    trial: Trial[Any], new: type[Meter], feed: Callable[[Meter, int], object], world_size: int = 2
) -> Reduced:
    """``feed(meter, rank)`` adds each rank's own values."""
    return trial.on_ranks(_feed_and_reduce, world_size, new.for_ranks(trial), feed)[0]


def _feed_and_reduce(trial: Trial[Any], new: type[Meter], feed: Callable[[Meter, int], object]) -> Reduced:
    meter = new(trial, SIZE_ON_RANKS)
    # The other way to tell when it communicates would be to wait for a hang.
    with functions_called() as when_adding:
        feed(meter, trial.rank)
    with functions_called() as when_reading:
        average = meter.reduce()
    talks = (
        any(module.startswith("torch.distributed") and code.co_name.startswith(_COLLECTIVES) for module, code in called)
        for called in (when_adding, when_reading)
    )
    return Reduced(cast(float, average), *talks)


def as_number(value: Any, what: str) -> float:
    try:
        return float(value.detach() if isinstance(value, Tensor) else value)
    except (TypeError, ValueError, RuntimeError):
        raise AdapterError(f"{what} is {brief(value)}, not one number") from None


@contextlib.contextmanager
def functions_called() -> Iterator[set[tuple[str, CodeType]]]:
    """Gathers the module and the code of each Python function that the block calls."""
    called: set[tuple[str, CodeType]] = set()

    def watch(frame: FrameType, event: str, argument: object) -> None:
        called.add((frame.f_globals.get("__name__", ""), frame.f_code))

    profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield called
    finally:
        sys.setprofile(profiler)
