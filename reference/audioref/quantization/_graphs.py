"""Code that branches on a tensor's values, under ``torch.compile``, ``torch.export`` and ONNX export."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.module_tracker import ModuleTracker


def is_exporting() -> bool:
    """Whether this call is being recorded for another runtime, and so must be free of such branches."""
    if torch.compiler.is_dynamo_compiling():
        return False
    return torch.jit.is_tracing() or getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)()


def is_recomputing() -> bool:
    """Whether this call is made during a backward pass, as activation checkpointing makes its second one."""
    if torch.compiler.is_dynamo_compiling():  # A compiled graph must ask anew in each call.
        return torch.compiler.disable(is_recomputing)()
    return ModuleTracker().is_bw


def as_operator(
    name: str, function: Callable[..., Tensor], result_like: Callable[..., Tensor]
) -> Callable[..., Tensor]:
    """``function`` as one node that ``torch.compile`` calls without looking inside.

    ``result_like`` takes the same arguments, and gives an empty tensor of the result's shape and dtype.
    """
    # A CUDA graph can't hold a wait for the device. Older releases of torch have no way to say so.
    options: dict[str, Any] = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
    operator = torch.library.custom_op(f"audioref::{name}", function, mutates_args=(), **options)
    operator.register_fake(result_like)
    return operator
