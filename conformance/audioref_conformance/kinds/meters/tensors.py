"""What a meter must do with a tensor: detach it, copy it and widen it."""

import gc
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.meters.driver import Meter
from audioref_conformance.kinds.meters.oracle import right_averages
from audioref_conformance.kinds.toolkit import Trial, expect, expect_close

HALF_CASES: list[dict[str, Any]] = [
    # Two of these overflow a float16 sum.
    {"dtype": torch.float16, "value": 40_000.0, "count": 3},
    # A bfloat16 sum of ones stops growing at 256.
    {"dtype": torch.bfloat16, "value": 1.0, "count": 400},
]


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


def expect_snapshot(meter: Meter, value: float) -> None:
    loss, second = (torch.tensor(each, device=meter.trial.device) for each in (value, 2.0))
    meter.give(loss)
    meter.give(second)
    expect_close(loss, value, "after a second value, the caller's first tensor")
    loss += 1
    meter.expect_average_of([value, 2.0], "after `loss += 1`, the average")


def expect_half_mean(meter: Meter, dtype: torch.dtype, value: float, count: int) -> None:
    """``meter`` has been given ``count`` tensors of that dtype and value."""
    got, stored = meter.average(), float(torch.tensor(value, dtype=dtype))
    # The result may itself be rounded to the dtype.
    tolerance = torch.finfo(dtype).eps * stored
    close = any(abs(got - wanted) <= tolerance for wanted in right_averages(meter.trial, [stored] * count))
    expect(close, f"the mean of {count} {dtype} values of {stored:g} is {got:g}")
