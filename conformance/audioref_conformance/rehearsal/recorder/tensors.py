"""Digests of tensors. Call these only while ``hidden``."""

import ctypes
import dataclasses
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

_SAMPLE = 1024
_SHORTEST_WAVE = 256


def values_of(tensor: Tensor) -> Tensor:
    """The values that this rank holds, flat."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    if tensor.is_meta or torch.nn.parameter.is_lazy(tensor) or not has_plain_values(tensor):
        return torch.empty(0)
    tensor = tensor.detach()
    return (tensor._values() if tensor.is_sparse else tensor).reshape(-1)


def has_plain_values(tensor: Tensor) -> bool:
    """Not so where a wrapper holds them, or sharding has freed them."""
    if tensor.is_sparse:
        return True
    is_wrapper = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return not is_wrapper and torch._C._has_storage(tensor) and tensor.untyped_storage().nbytes() > 0


def digest(tensor: Tensor) -> int:
    values = values_of(tensor).cpu().contiguous()
    # Through NumPy, the tensor's storage could never be resized again.
    memory = (ctypes.c_char * values.nbytes).from_address(values.data_ptr()) if values.numel() else b""
    return zlib.crc32(memory) + (values.numel() << 32)


def sample(tensor: Tensor) -> Tensor:
    values = values_of(tensor)
    return values[:: len(values) // _SAMPLE | 1]


def quick_digest(tensor: Tensor) -> int:
    """Of some thousand values that are spread over the tensor."""
    return digest(sample(tensor))


def is_zero(tensor: Tensor) -> bool:
    return not (sample(tensor).any() or values_of(tensor).any())


def is_finite(tensor: Tensor) -> bool:
    values = values_of(tensor)
    return not values.is_floating_point() or bool(values.sum().isfinite() or values.isfinite().all())


def tensors_in(value: Any, depth: int = 6) -> Iterator[Tensor]:
    """Those in a batch, an output or a checkpoint."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, torch.nn.Module):
        yield from value.parameters()
    elif depth:
        if isinstance(value, Mapping):
            value = list(value.values())
        elif hasattr(value, "__dict__") and (dataclasses.is_dataclass(value) or hasattr(type(value), "pin_memory")):
            value = list(vars(value).values())
        if isinstance(value, list | tuple):
            for part in value:
                yield from tensors_in(part, depth - 1)


def wave_rows(tensor: Tensor) -> Tensor:
    """Its waves as rows (N, T), if it looks like audio: long, with few channels, and swinging about zero.

    One such row will do, since some recordings have an offset.
    """
    shape = [size for size in tensor.shape if size != 1]
    is_shaped = 1 <= len(shape) <= 3 and shape[-1] >= _SHORTEST_WAVE and (len(shape) < 3 or shape[1] <= 2)
    if is_shaped and tensor.is_floating_point() and not tensor.is_sparse:
        rows = tensor.detach().reshape(-1, shape[-1])
        if (rows.float().mean(1).abs() < 0.5 * rows.float().std(1)).any():
            return rows
    return torch.empty(0, 0)
