"""What the two meter kinds share."""

import gc
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable, Trial, Violation, brief, expect

T = TypeVar("T")

# Eighths are exact in float32, and any wrong member moves a mean by far more than rounding does.
VALUES = st.integers(-800, 800).map(lambda eighths: eighths / 8)
SOME_VALUES = st.lists(VALUES, min_size=1, max_size=12)
SIZES = st.one_of(st.integers(1, 5), st.integers(6, 40))
# Losses of about 1e-6, as a commitment loss may be. A power of two keeps them exact.
TINY = 2.0**-24
HALF_CASES: list[dict[str, Any]] = [
    # Two of these overflow a float16 sum.
    {"dtype": torch.float16, "value": 40_000.0, "count": 3},
    # A bfloat16 sum of ones stops growing at 256.
    {"dtype": torch.bfloat16, "value": 1.0, "count": 400},
]
WEIGHTED: dict[str, Any] = {
    "given": {"size": SIZES, "pairs": st.lists(st.tuples(VALUES, st.integers(1, 100)), min_size=1, max_size=12)},
    "pinned": [
        # One error in a one-word utterance, and none in a long one.
        {"size": 3, "pairs": [(1.0, 1), (0.0, 99)]},
        {"size": 2, "pairs": [(8.0, 50), (2.0, 3), (6.0, 1)]},
    ],
    "cost": 4,
}
PLAIN_MEAN: dict[str, Any] = {"decay": (None,)}
USUAL_DECAYS = (0.9, 0.95, 0.98, 0.99, 0.999)
DECAY_MEANING = (
    "For an exponential average, the share that the old average keeps at each step. It may start from its first "
    "value, from zero with or without a correction, or as a plain mean."
)


# Either kind's: both have the traits `bounded` and `decay`.
MeterTrial = Trial[Any]


def as_number(value: Any, what: str) -> float:
    try:
        return float(value.detach() if isinstance(value, Tensor) else value)
    except (TypeError, ValueError, RuntimeError):
        raise Violation(f"{what} is {brief(value)}, not one number") from None


def check_decay(trial: MeterTrial) -> None:
    """For smoke calls."""
    if trial.traits.decay is not None and not 0 < trial.traits.decay < 1:
        raise AdapterError(f"the trait decay must lie between 0 and 1, got {trial.traits.decay}")


def kept(trial: MeterTrial, history: Sequence[T], size: int | None) -> list[T]:
    """What a meter of that size still holds. None stands for a size that holds all of ``history``."""
    return list(history[-size:] if size and trial.traits.bounded else history)


def right_averages(trial: MeterTrial, history: Sequence[float], size: int | None = None) -> list[float]:
    """What the meter may report. Exponential averages differ in how they start, and the usual way comes first."""
    decay = trial.traits.decay
    if decay is None:
        values = kept(trial, history, size)
        return [sum(values) / len(values)]
    from_first, from_zero, warming_up = history[0], 0.0, 0.0
    for count, value in enumerate(history, 1):
        from_first += (1 - decay) * (value - from_first)
        from_zero += (1 - decay) * (value - from_zero)
        warming_up += max(1 - decay, 1 / count) * (value - warming_up)
    return [from_first, from_zero / (1 - decay ** len(history)), warming_up, from_zero]


def rounding(trial: MeterTrial, added: int, largest: float = 100.0) -> float:
    """A float32 meter may round once for each value that it has taken, and ``1 − decay`` magnifies decay's rounding."""
    roundings = added + 2 + (1 / (1 - trial.traits.decay) if trial.traits.decay else 0)
    return roundings * torch.finfo(torch.float32).eps * largest


def expect_average(
    trial: MeterTrial, actual: Any, history: Sequence[float], what: str, size: int | None = None, largest: float = 100.0
) -> None:
    """``actual`` is right for a meter of that size that has taken ``history``, whose values are at most ``largest``."""
    got, right = as_number(actual, what), right_averages(trial, history, size)
    if not any(abs(got - wanted) <= rounding(trial, len(history), largest) for wanted in right):
        average = "exponential average" if trial.traits.decay else "mean"
        values = history if trial.traits.decay else kept(trial, history, size)
        raise Violation(f"{what} is {got:.7g}, but the {average} of {brief(list(values))} is {right[0]:.7g}")


def expect_half_mean(trial: MeterTrial, actual: Any, dtype: torch.dtype, value: float, count: int) -> None:
    got, stored = as_number(actual, "the mean"), float(torch.tensor(value, dtype=dtype))
    # The result may itself be rounded to the dtype.
    tolerance = torch.finfo(dtype).eps * stored
    close = any(abs(got - wanted) <= tolerance for wanted in right_averages(trial, [stored] * count))
    expect(close, f"the mean of {count} {dtype} values of {stored:g} is {got:g}")


def need_weight(add: Callable[..., object]) -> None:
    # A built-in, such as a deque's append, may have no signature.
    if inspect.isbuiltin(add) or "weight" not in inspect.signature(add).parameters:
        raise NotApplicable("it takes no argument named weight")


def expect_weighted(trial: MeterTrial, actual: Any, pairs: Sequence[tuple[float, int]], what: str) -> None:
    """``actual`` is the mean of ``pairs``, each a value and its weight."""
    got = as_number(actual, what)
    wanted = sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)
    message = f"{what} is {got:.7g}, but the (value, weight) pairs {brief(list(pairs))} have the mean {wanted:.7g}"
    expect(abs(got - wanted) <= rounding(trial, 2 * len(pairs) + 12), message)


def expect_unbiased_start(trial: MeterTrial, actual: Any, value: float) -> None:
    got = as_number(actual, "the average")
    expect(abs(got - value) <= rounding(trial, 1), f"after the one value {value:g}, the average is {got:.7g}")


class _Activations:
    """Stands for the memory that an autograd graph holds."""


class _Marked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, activations: _Activations) -> Tensor:
        ctx.activations = activations
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


def expect_graph_released(trial: Trial, add: Callable[[Tensor], object], shape: tuple[int, ...] = ()) -> None:
    # A meter may treat its first value differently from the later ones.
    for number in (1, 2):
        activations = _Activations()
        alive = weakref.ref(activations)
        add(_Marked.apply(torch.ones(shape, device=trial.device, requires_grad=True), activations))
        del activations
        if alive():
            gc.collect()
        expect(alive() is None, f"the autograd graph of value {number} is still alive after the caller has dropped it")
