"""The contract of a running mean."""

from collections import deque
from pathlib import Path
from typing import Any

from audioref_conformance.kinds.meters.metering import DECAY_MEANING, USUAL_DECAYS, as_number, check_decay
from audioref_conformance.kinds.toolkit import Kind, Traits, Trial, require_attributes, trait

_AVERAGING = ("last_n", "reset", "recovers", "weights", "rejects_bad_size")


class WindowTraits(Traits):
    bounded: bool = trait(
        "Whether it keeps the last `size` values; if False, it averages all, as an `AverageMeter` does.",
        default=True,
        bears_on=_AVERAGING,
    )
    decay: float | None = trait(DECAY_MEANING, default=None, bears_on=_AVERAGING, tries=USUAL_DECAYS)


WindowTrial = Trial[WindowTraits]


def reading(window: Any, name: str) -> float:
    """``average``, ``sum`` or ``count``, be it an attribute, a property or a method."""
    value = getattr(window, name)
    return as_number(value() if callable(value) else value, name)


def offers(window: Any, name: str) -> bool:
    """The ``count`` that a subclass of list or deque inherits is another thing."""
    inherited = getattr(type(window), name, None) in (list.count, deque.count)
    return not inherited and hasattr(window, name)


def smoke(trial: WindowTrial) -> None:
    check_decay(trial)
    window = trial.call(3)
    require_attributes(window, "append")
    window.append(1.0)
    require_attributes(window, "average")
    reading(window, "average")


KIND = Kind(
    name="window",
    summary="Keeps the mean of the last few numbers, for logging.",
    arguments=("size",),
    returns=(
        "an object with `append(x)` and `average`, optionally with a `weight` for `append`, the window's `sum` and "
        "`count`, and `reset()`"
    ),
    smoke=smoke,
    traits=WindowTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)
