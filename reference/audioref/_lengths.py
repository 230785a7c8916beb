"""The lengths of the items in a padded batch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from audioref._arguments import check_int
from audioref._integers import check_integers

Lengths = Tensor | np.ndarray | Sequence[int]


def time_last(x: Tensor, dim: int) -> Tensor:
    """A view of the float batch ``x`` (B, ...) with its time axis, ``dim``, last."""
    if not isinstance(x, Tensor) or not x.is_floating_point():
        raise TypeError(f"x must be a floating-point tensor, got {getattr(x, 'dtype', type(x).__name__)}")
    if not -x.ndim <= check_int("dim", dim) < x.ndim or dim % x.ndim == 0:
        raise ValueError(f"x must have items on axis 0 and time on another, got shape {tuple(x.shape)} and dim={dim}")
    return x.movedim(dim, -1)


def check_lengths(lengths: Lengths | None, batch: Tensor) -> Tensor:
    """One length for each item of ``batch`` (B, ..., T), as int64 (B, 1, ..., 1) on its device. None gives T."""
    shape = (batch.shape[0], *[1] * (batch.ndim - 1))
    if lengths is None:
        return torch.full(shape, batch.shape[-1], device=batch.device)
    if isinstance(lengths, (np.ndarray, Sequence)):  # torch 2.4 can't compile a union
        lengths = torch.from_numpy(np.array(lengths))
    lengths = check_integers("lengths", lengths, 0, batch.shape[-1], "the padded size")
    if batch.ndim < 2 or lengths.shape != batch.shape[:1]:
        raise ValueError(
            f"lengths must have shape (B,) for a batch (B, ..., T), got {tuple(lengths.shape)} for {tuple(batch.shape)}"
        )
    return lengths.to(batch.device, non_blocking=batch.is_cuda).reshape(shape)


def is_padding(lengths: Tensor, size: int) -> Tensor:
    """Lengths (..., 1) → bool (..., size), True from each item's length on."""
    return torch.arange(size, device=lengths.device) >= lengths
