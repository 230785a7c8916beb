"""A range check on integer tensors that never makes the host wait for a device."""

import torch
from torch import Tensor


def check_integers(name: str, values: object, lowest: int, highest: int, highest_is: str) -> Tensor:
    """``values`` as int64, each from ``lowest`` to ``highest``, which the message calls ``highest_is``.

    Values that the host can't read at once, on a GPU or in a compiled graph, fail an assertion where they are.
    """
    if not isinstance(values, Tensor):
        raise TypeError(f"{name} must be an integer tensor, got {type(values).__name__}")
    if values.is_floating_point() or values.is_complex() or values.dtype == torch.bool:
        raise TypeError(f"{name} must be an integer tensor, got {values.dtype}")
    values = values.long()
    if not values.is_cpu or torch.compiler.is_compiling():
        inside = (values >= lowest) & (values <= highest)
        torch._assert_async(inside.all(), f"{name} must lie between {lowest} and {highest_is}")
    elif values.numel() and not torch.jit.is_tracing():
        for extreme in map(int, values.aminmax()):
            if not lowest <= extreme <= highest:
                raise ValueError(f"{name} must lie between {lowest} and {highest_is}, {highest}, got {extreme}")
    return values
