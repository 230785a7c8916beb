"""What "nearest code" means. Every backend settles its close rows through ``squared_distances``."""

import torch
from torch import Tensor

BLOCK_ELEMENTS = 1 << 18


def squared_distances(x: Tensor, codes: Tensor) -> Tensor:
    """Float64 squared distances, on the CPU, between broadcastable (..., D) tensors. NaN counts as +∞."""
    difference = x.cpu().double() - codes.cpu().double()
    # Unlike sum, the CPU's cumsum adds in ascending order whatever the shape, so that ties fall the same way.
    total = difference.mul_(difference).cumsum_(-1)[..., -1]
    return torch.where(total.isnan(), torch.inf, total)


def nearest_by_definition(x: Tensor, codebook: Tensor) -> Tensor:
    """(N, D), (K, D) → (N,) int64: the argmin of ``squared_distances``, the lowest index on ties."""
    codes = codebook.cpu().double()
    rows = max(1, BLOCK_ELEMENTS // codes.numel())
    return torch.cat([squared_distances(block[:, None], codes).argmin(1) for block in x.split(rows)]).to(x.device)
