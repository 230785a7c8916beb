"""Copies between the host and the devices."""

from typing import Any

import torch
from torch.nn.parameter import is_lazy

from audioref_conformance.engine.simulated.state import HOST, Call, inside, place_of, record_wait


def move(tensor: torch.Tensor, place: int, non_blocking: bool = False, copy: bool = False, **form: Any) -> torch.Tensor:
    """``tensor.to`` for a place. ``form`` may hold its ``dtype`` and ``memory_format``."""
    source = max(HOST, place_of(tensor))
    if source != place and HOST in (source, place) and not non_blocking and not is_lazy(tensor) and tensor.numel():
        record_wait("a copy to the CPU" if place == HOST else "a blocking copy from the CPU")
    with torch._C.DisableTorchFunction(), inside(Call(place, named=True)):
        moved = tensor.to(device="cpu", copy=copy or source != place, **form)
    if source != place and moved.grad_fn is not None:
        moved.grad_fn.register_hook(lambda inputs, _: (None if inputs[0] is None else move(inputs[0], source),))
    return moved
