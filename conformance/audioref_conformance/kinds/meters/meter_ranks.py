"""Meters on several ranks, judged by what the same meter reports in one process."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple, Protocol

from audioref_conformance.kinds.meters.metering import MeterTrial, as_number, rounding
from audioref_conformance.kinds.toolkit import brief, expect

_COLLECTIVES = ("all_", "reduce", "gather", "broadcast", "barrier")


class Meter(Protocol):
    """One series of values in a subject of either kind."""

    def add(self, value: float) -> None: ...

    def read(self) -> Any:
        """The average, as it is read in one process."""

    def reduce(self) -> Any:
        """The average over ranks, which every rank asks for and only rank 0 needs to get."""


MakeMeter = Callable[[MeterTrial], Meter]


class Reduced(NamedTuple):
    """Rank 0's average, and when the subject called ``torch.distributed``."""

    average: float
    talks_when_adding: bool
    talks_when_reading: bool


def alone(trial: MeterTrial, make: MakeMeter, values: Sequence[float]) -> float:
    meter = make(trial)
    for value in values:
        meter.add(value)
    return as_number(meter.read(), "the average")


def on_ranks(trial: MeterTrial, make: MakeMeter, values: Sequence[Sequence[float]]) -> Reduced:
    """``values`` holds each rank's own."""
    reduced = trial.on_ranks(_add_and_reduce, len(values), make, values)[0]
    assert reduced is not None
    return reduced


def expect_as_in_one_process(trial: MeterTrial, make: MakeMeter, values: Sequence[float], world_size: int) -> None:
    got, wanted = on_ranks(trial, make, [values] * world_size).average, alone(trial, make, values)
    found = f"with {brief(values)} on each of {world_size} ranks it reports {got:.7g}, but in one process {wanted:.7g}"
    expect(abs(got - wanted) <= rounding(trial, world_size * len(values)), found)


def _add_and_reduce(trial: MeterTrial, make: MakeMeter, values: Sequence[Sequence[float]]) -> Reduced | None:
    meter = make(trial)
    with _collectives() as when_adding:
        for value in values[trial.rank]:
            meter.add(value)
    with _collectives() as when_reading:
        average = meter.reduce()
    return None if trial.rank else Reduced(as_number(average, "the average"), bool(when_adding), bool(when_reading))


@contextlib.contextmanager
def _collectives() -> Iterator[set[str]]:
    """Gathers the names of those that the block calls. The other way to tell would be to wait for a hang."""
    calls: set[str] = set()

    def watch(frame: FrameType, event: str, argument: object) -> None:
        module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module.startswith("torch.distributed") and name.startswith(_COLLECTIVES):
            calls.add(name)

    profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield calls
    finally:
        sys.setprofile(profiler)
