"""What "nearest code" means. Every backend settles its close rows here."""

import torch
from torch import Tensor

_BLOCK_ELEMENTS = 1 << 18


def squared_distances(x: Tensor, codes: Tensor) -> Tensor:
    """Float64 squared distances between broadcastable (..., D) tensors; NaN counts as +∞.

    The sum runs in ascending dimension order, with each product rounded, so that every device gives the same bits.
    """
    x, codes = x.double(), codes.double()
    total = x.new_zeros(torch.broadcast_shapes(x.shape[:-1], codes.shape[:-1]))
    for x_column, code_column in zip(x.unbind(-1), codes.unbind(-1), strict=True):
        difference = x_column - code_column
        total += difference.mul_(difference)
    return total.masked_fill_(total.isnan(), torch.inf)


def nearest_by_definition(x: Tensor, codebook: Tensor) -> Tensor:
    """(N, D), (K, D) → (N,) int64: the argmin of ``squared_distances``, the lowest index on ties."""
    columns = codebook.double().T.contiguous().T
    rows = max(1, _BLOCK_ELEMENTS // len(codebook))
    return torch.cat([squared_distances(block[:, None], columns).argmin(1) for block in x.split(rows)])
