"""What "nearest code" means. Every backend settles its close rows through ``squared_distances``."""

import functools

import torch
from torch import Tensor

BLOCK_ELEMENTS = 1 << 18


def squared_distances(x: Tensor, codes: Tensor) -> Tensor:
    """Float64 squared distances between broadcastable (..., D) tensors, on their device. NaN counts as +∞."""
    squares = (x.double() - codes.double()).square_()
    # The sum runs in ascending order whatever the shape, so that ties fall the same way. Of torch's own sums, only
    # the CPU's cumsum does.
    total = squares.cumsum_(-1)[..., -1] if squares.is_cpu else functools.reduce(torch.add, squares.unbind(-1))
    return torch.where(total.isnan(), torch.inf, total)


def nearest_by_definition(x: Tensor, codebook: Tensor) -> Tensor:
    """(N, D), (K, D) → (N,) int64: the argmin of ``squared_distances``, the lowest index on ties."""
    codes = codebook.double()
    rows = max(1, BLOCK_ELEMENTS // codes.numel())
    return torch.cat([squared_distances(block[:, None], codes).argmin(1) for block in x.split(rows)])
