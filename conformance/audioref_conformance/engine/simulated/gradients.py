"""Where autograd's C++ hands tensors to Python, they get the devices that it would have given them."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from audioref_conformance.engine.simulated.calls import back_in_python
from audioref_conformance.engine.simulated.runtime import Patches
from audioref_conformance.engine.simulated.state import UNPLACED, place_of, put, tensors_in


def patches() -> Patches:
    forward, backward = vars(torch.autograd.Function)["apply"], BackwardCFunction.apply
    run_engine, push_hooks = torch.autograd._engine_run_backward, torch._C._autograd._push_saved_tensors_default_hooks

    def apply_forward(cls: Any, *args: Any, **kwargs: Any) -> Any:
        result = forward.__get__(None, cls)(*args, **kwargs)
        outputs = result if isinstance(result, tuple) else (result,)
        places = [place_of(output) if isinstance(output, torch.Tensor) else UNPLACED for output in outputs]
        for output in tensors_in(outputs):
            if isinstance(output.grad_fn, cls._backward_cls):
                output.grad_fn.simulated_places = places
        return result

    def apply_backward(node: Any, *gradients: Any) -> Any:
        for gradient, place in zip(gradients, getattr(node, "simulated_places", ()), strict=False):
            _settle(gradient, place)
        return backward(node, *gradients)

    def run_backward(outputs: Any, seeds: Any, keep: bool, create: bool, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        gradients = run_engine(outputs, seeds, keep, create, inputs, *args, **kwargs)
        for gradient, wanted in zip(gradients or (), inputs, strict=False):
            if isinstance(wanted, torch.Tensor):
                _settle(gradient, place_of(wanted))
        return gradients

    def push_saved_tensor_hooks(pack: Callable[..., Any], unpack: Callable[..., Any]) -> None:
        push_hooks(back_in_python()(pack), back_in_python()(unpack))

    yield torch.autograd.Function, {"apply": classmethod(apply_forward)}
    yield BackwardCFunction, {"apply": apply_backward}
    yield torch.autograd, {"_engine_run_backward": run_backward}
    yield torch._C._autograd, {"_push_saved_tensors_default_hooks": push_saved_tensor_hooks}


def _settle(gradient: torch.Tensor | None, place: int) -> None:
    """The zeros that stand for a gradient which nothing reached are made without a device."""
    if gradient is not None and place_of(gradient) == UNPLACED:
        put(gradient, place)
