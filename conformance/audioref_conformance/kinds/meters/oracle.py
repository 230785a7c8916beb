"""What a meter should report, in float64."""

from collections.abc import Sequence
from typing import TypeVar

import torch

from audioref_conformance.kinds.meters.traits import MeterTrial
from audioref_conformance.kinds.toolkit import Violation, brief, expect

T = TypeVar("T")


def kept(trial: MeterTrial, history: Sequence[T], size: int | None) -> list[T]:
    """What a meter of that size still holds. None stands for a size that holds all of ``history``."""
    return list(history[-size:] if size and trial.traits.bounded else history)


def exponential_averages(history: Sequence[float], decay: float) -> list[float]:
    """They differ in how they start, and the usual way comes first."""
    from_first, from_zero, warming_up = history[0], 0.0, 0.0
    for count, value in enumerate(history, 1):
        from_first += (1 - decay) * (value - from_first)
        from_zero += (1 - decay) * (value - from_zero)
        warming_up += max(1 - decay, 1 / count) * (value - warming_up)
    return [from_first, from_zero / (1 - decay ** len(history)), warming_up, from_zero]


def right_averages(trial: MeterTrial, history: Sequence[float], size: int | None = None) -> list[float]:
    if trial.traits.decay:
        return exponential_averages(history, trial.traits.decay)
    values = kept(trial, history, size)
    return [sum(values) / len(values)]


def rounding(trial: MeterTrial, added: int, largest: float = 100.0) -> float:
    """A float32 meter may round once for each value that it has taken, and ``1 − decay`` magnifies decay's rounding."""
    roundings = added + 2 + (1 / (1 - trial.traits.decay) if trial.traits.decay else 0)
    return roundings * torch.finfo(torch.float32).eps * largest


def expect_average(
    trial: MeterTrial, got: float, history: Sequence[float], what: str, size: int | None = None, largest: float = 100.0
) -> None:
    """``got`` is right for a meter of that size that has taken ``history``, whose values are at most ``largest``."""
    right = right_averages(trial, history, size)
    if not any(abs(got - wanted) <= rounding(trial, len(history), largest) for wanted in right):
        average = "exponential average" if trial.traits.decay else "mean"
        values = history if trial.traits.decay else kept(trial, history, size)
        raise Violation(f"{what} is {got:.7g}, but the {average} of {brief(list(values))} is {right[0]:.7g}")


def expect_weighted(trial: MeterTrial, got: float, pairs: Sequence[tuple[float, int]], what: str) -> None:
    """``got`` is the mean of ``pairs``, each a value and its weight."""
    wanted = sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)
    message = f"{what} is {got:.7g}, but the (value, weight) pairs {brief(list(pairs))} have the mean {wanted:.7g}"
    expect(abs(got - wanted) <= rounding(trial, 2 * len(pairs) + 12), message)
