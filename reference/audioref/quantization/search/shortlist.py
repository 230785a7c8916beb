"""A search in few operations, none of which waits for the device or branches on a value.

Fast scores pick a few codes for each row, and their distances, taken directly in float64, choose among those.
``scoring`` explains the bound on a score's error.
"""

import torch
from torch import Tensor

from audioref.quantization.search.scoring import (
    centre_of,
    code_limit,
    product_dtype,
    relative_error,
    row_limit,
    score_error,
    underflow_error,
)

LENGTH = 5
_BLOCK_ELEMENTS = 1 << 23


def search(x: Tensor, codebook: Tensor, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor]:
    """Each row's best code, and whether that is too close to call. Scores are in ``dtype``, by default the fastest."""
    if len(codebook) == 1:
        return x.new_zeros(len(x), dtype=torch.int64), x.new_zeros(len(x), dtype=torch.bool)
    dtype = dtype or product_dtype(x.device)
    rows = max(1, _BLOCK_ELEMENTS // max(len(codebook), LENGTH * x.shape[1]))
    if len(x) <= rows:
        return _search_block(x, codebook, dtype)
    indices, close = zip(*(_search_block(block, codebook, dtype) for block in x.split(rows)), strict=True)
    return torch.cat(indices), torch.cat(close)


def search_for_export(x: Tensor, codebook: Tensor) -> Tensor:
    """Each row's best code, for a graph that can't take a second look. So the scores too are float64."""
    _, scores = _scores(x, codebook, torch.float64)
    _, listed = _nan_as_infinity(scores).topk(min(LENGTH, int(codebook.shape[0])), largest=False)
    listed = listed.sort().values  # So that the lowest index wins a tie.
    least, place = _nan_as_infinity(_distances(x, codebook, listed)).min(1)
    return listed.gather(1, place[:, None])[:, 0].masked_fill(least == torch.inf, 0)


def _search_block(x: Tensor, codebook: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    dimensions = x.shape[1]
    centred, scores = _scores(x, codebook, dtype)
    scores, listed = scores.topk(min(LENGTH, len(codebook)), largest=False)
    distances, places = _distances(x, codebook, listed).sort()

    # No code off the list is nearer than this. A code whose score may have overflowed lies beyond the limit, provided
    # that the row is near the centre.
    length = torch.linalg.vector_norm(centred, dim=1)
    unlisted = scores[:, -1].addcmul(length, length, value=1 - score_error(dimensions, dtype, x.device))
    unlisted.clamp_(max=code_limit(dtype))
    near_centre = length < row_limit(dtype) ** 0.5

    # These distances were summed in any order, so they can differ from the definition's in the last bits.
    rival = distances[:, 1].minimum(unlisted)
    lead = rival.sub_(distances[:, 0], alpha=1 + relative_error(dimensions, torch.float64))
    sure = (lead > underflow_error(dimensions, dtype)) & near_centre
    return listed.gather(1, places[:, :1])[:, 0], ~sure


def _scores(x: Tensor, codebook: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The centred rows (N, D), and their scores (N, K), each lowered by its code's share of the error."""
    centre = centre_of(codebook, x.dtype, dtype)
    rows, codes = (x - centre).to(dtype), (codebook - centre).to(dtype)
    lowering = 1 - score_error(int(codebook.shape[1]), dtype, x.device)
    return rows, torch.addmm((codes * codes).sum(1), rows, codes.T, beta=lowering, alpha=-2)


def _distances(x: Tensor, codebook: Tensor, listed: Tensor) -> Tensor:
    """The float64 squared distances from each row (N, D) to its listed codes (N, L) → (N, L)."""
    differences = x.double()[:, None] - codebook[listed]
    return (differences * differences).sum(2)


def _nan_as_infinity(values: Tensor) -> Tensor:
    return values.masked_fill(values != values, torch.inf)
