"""Decides the rows that fast scores leave in doubt."""

import numpy as np
import torch
from torch import Tensor

from audioref.quantization.search.definition import BLOCK_ELEMENTS, nearest_by_definition, squared_distances
from audioref.quantization.search.scoring import Scoring, prepare

# This many close rows suggest duplicate codes, which tie on every row that they win.
_SUSPECT_DUPLICATES = 512
# Up to this many products, the definition on every code is quicker than narrowing them down first.
DIRECT_ELEMENTS = 1 << 16
_SCORE_ELEMENTS = 1 << 19


def settle(x: Tensor, codebook: Tensor, indices: Tensor, close: Tensor) -> Tensor:
    """``indices`` with the definition's answer written into the rows where ``close`` holds."""
    rows = close.nonzero().flatten()
    if len(rows) * codebook.numel() <= DIRECT_ELEMENTS:
        if len(rows):
            indices[rows] = nearest_by_definition(x[rows], codebook)
        return indices
    # Apple's GPUs have no float64.
    codes, kept = codebook.cpu() if codebook.is_mps else codebook, None
    if len(rows) >= _SUSPECT_DUPLICATES:
        kept = _first_of_each(codes)
        codes = codes[kept]
    scoring = prepare(codes, x.dtype, torch.float64)
    for block in rows.split(max(1, _SCORE_ELEMENTS // max(codes.shape))):
        nearest = _nearest_candidate(x[block].to(codes.device), codes, scoring)
        indices[block] = (nearest if kept is None else kept[nearest]).to(indices.device)
    return indices


def _first_of_each(codes: Tensor) -> Tensor:
    """The indices, ascending, of the codes that repeat no earlier one."""
    wide = np.ascontiguousarray(codes.cpu().double().numpy())
    _, first = np.unique(wide.view(f"V{wide.itemsize * wide.shape[1]}").ravel(), return_index=True)
    return torch.from_numpy(np.sort(first))


def _nearest_candidate(x: Tensor, codes: Tensor, scoring: Scoring) -> Tensor:
    """Float64 scores rule out nearly every code; the definition chooses among the rest."""
    centred = scoring.centred(x)
    scores = torch.addmm(scoring.bias, centred, scoring.weights.T)
    best, best_codes = scores.min(1)
    ruled_out = scores > (best + scoring.margins(centred, best_codes))[:, None]
    # Every distance of a row that holds a NaN or an infinity is +∞, so it keeps index 0.
    rows, candidates = (~ruled_out & x.isfinite().all(1, keepdim=True)).nonzero(as_tuple=True)
    distances = torch.full(scores.shape, torch.inf, dtype=torch.float64, device="cpu")
    pairs = max(1, BLOCK_ELEMENTS // x.shape[1])
    for row, code in zip(rows.split(pairs), candidates.split(pairs), strict=True):
        distances[row.cpu(), code.cpu()] = squared_distances(x[row], codes[code])
    return distances.argmin(1)
