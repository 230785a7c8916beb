"""Counts the memory that a piece of code asks for, which unlike its time is the same on every run."""

import tracemalloc
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _TensorBytes(TorchFunctionMode):
    """tracemalloc sees Python's and NumPy's memory, but not torch's."""

    total = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result._base is None and all(result is not arg for arg in args):
            self.total += result.nbytes
        return result


def allocated_bytes(action: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        with _TensorBytes() as tensors:
            action()
        return tracemalloc.get_traced_memory()[1] + tensors.total
    finally:
        tracemalloc.stop()
