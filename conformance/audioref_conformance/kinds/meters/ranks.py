"""Meters on several ranks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from audioref_conformance.kinds.meters.driver import Meter, functions_called
from audioref_conformance.kinds.meters.traits import MeterTrial

_COLLECTIVES = ("all_", "reduce", "gather", "broadcast", "barrier")
# Enough to hold every value.
SIZE = 10


class Reduced(NamedTuple):
    """Rank 0's average, and whether the subject called ``torch.distributed``."""

    average: float
    talks_when_adding: bool
    talks_when_reading: bool


def alone(meter: Meter, values: Sequence[float]) -> float:
    meter.add(*values)
    return meter.average()


def on_ranks(trial: MeterTrial, new: type[Meter], feed: Callable[[Meter, int], object], world_size: int = 2) -> Reduced:
    """``feed(meter, rank)`` adds each rank's own values."""
    return trial.on_ranks(_feed_and_reduce, world_size, new.for_ranks(trial), feed)[0]


def _feed_and_reduce(trial: MeterTrial, new: type[Meter], feed: Callable[[Meter, int], object]) -> Reduced:
    meter = new(trial, SIZE)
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
