"""What the two meter kinds share."""

import gc
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance.kinds.toolkit import Trial, Violation, brief, expect

# Eighths are exact in float32, and any wrong member moves a mean by far more than rounding does.
VALUES = st.integers(-800, 800).map(lambda eighths: eighths / 8)
SIZES = st.one_of(st.integers(1, 5), st.integers(6, 40))
# Losses of about 1e-6, as a commitment loss may be. A power of two keeps them exact.
TINY = 2.0**-24
HALF_CASES = [
    # Two of these overflow a float16 sum.
    {"dtype": torch.float16, "value": 40_000.0, "count": 3},
    # A bfloat16 sum of ones stops growing at 256.
    {"dtype": torch.bfloat16, "value": 1.0, "count": 400},
]


def as_number(value: Any, what: str) -> float:
    try:
        return float(value.detach() if isinstance(value, Tensor) else value)
    except (TypeError, ValueError, RuntimeError):
        raise Violation(f"{what} is {brief(value)}, not one number") from None


def expect_mean(actual: Any, values: Sequence[float], what: str, added: int = 0, largest: float = 100.0) -> None:
    """``actual`` is the mean of ``values``, within the rounding of ``added`` values up to ``largest``."""
    # A float32 meter may round once for each value that it has taken.
    tolerance = (max(added, len(values)) + 2) * torch.finfo(torch.float32).eps * largest
    got, wanted = as_number(actual, what), sum(values) / len(values)
    expect(
        abs(got - wanted) <= tolerance, f"{what} is {got:.7g}, but the mean of {brief(list(values))} is {wanted:.7g}"
    )


def expect_half_mean(actual: Any, dtype: torch.dtype, value: float, count: int) -> None:
    got, wanted = as_number(actual, "the mean"), float(torch.tensor(value, dtype=dtype))
    # The result may itself be rounded to the dtype.
    close = abs(got - wanted) <= torch.finfo(dtype).eps * wanted
    expect(close, f"the mean of {count} {dtype} values of {wanted:g} is {got:g}")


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
