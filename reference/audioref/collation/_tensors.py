"""Conversions of an item's fields, whose errors name the item."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

# Far below silence (−1.878 with LogMel's defaults). The usual 0 would be a loud frame.
MEL_PAD = -10.0


def as_tensor(value: Any, name: str) -> Tensor:
    """A tensor, array or list of numbers as a tensor, sharing memory where torch can."""
    if isinstance(value, Tensor):
        return value
    try:
        if isinstance(value, np.ndarray) and not _can_share(value):
            value = np.array(value, dtype=value.dtype.newbyteorder("="), order="C")
        return torch.as_tensor(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} must be a tensor or an array of numbers, got {type(value).__name__}") from error


def as_signal(value: Any, name: str, axes: tuple[str, ...]) -> Tensor:
    """``value`` with exactly the named axes. One leading axis of size 1, such as a mono channel, is dropped."""
    tensor = as_tensor(value, name)
    if tensor.ndim == len(axes) + 1 and tensor.shape[0] == 1:
        tensor = tensor[0]
    if tensor.ndim != len(axes):
        raise ValueError(f"{name} must have shape ({', '.join(axes)}), got {tuple(tensor.shape)}")
    if tensor.is_complex():
        raise TypeError(f"{name} must be real, got {tensor.dtype}")
    return tensor


def as_wave(value: Any, name: str) -> Tensor:
    """``value`` as mono audio of shape (samples,)."""
    wave = as_signal(value, name, ("samples",))
    if wave.dtype == torch.int16:
        raise TypeError(f"{name} is int16 PCM: divide it by 32768, or the model gets samples that many times too large")
    return wave


def _can_share(array: np.ndarray) -> bool:
    """Torch warns of read-only arrays, and refuses reversed views and foreign byte order."""
    return array.flags.writeable and array.dtype.isnative and min(array.strides, default=0) >= 0
