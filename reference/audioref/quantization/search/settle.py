"""Decides the rows that fast scores leave in doubt."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from audioref.quantization._vectors import send
from audioref.quantization.search import shortlist
from audioref.quantization.search.definition import nearest_by_definition, squared_distances
from audioref.quantization.search.scoring import Scoring, has_float64, prepare

# This many close rows suggest duplicate codes, which tie on every row that they win.
_SUSPECT_DUPLICATES = 512
# Up to this many products, the definition on every code is quicker than narrowing them down first.
DIRECT_ELEMENTS = 1 << 16
_CPU_ELEMENTS, _GPU_ELEMENTS = 1 << 19, 1 << 23


def settle(x: Tensor, codebook: Tensor, indices: Tensor, close: Tensor) -> Tensor:
    """``indices`` with the definition's answer in the rows where ``close``, which is on the CPU, holds."""
    if x.is_cpu:
        return _redo(close, indices, x, codebook, _by_definition)
    return _redo(close, indices, x, codebook, _on_the_device if has_float64(x.device) else _on_the_cpu)


def _redo(
    close: Tensor, indices: Tensor, x: Tensor, codebook: Tensor, search: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    if close.any():
        rows = send(close.nonzero().flatten(), x.device)
        indices.index_copy_(0, rows, search(x.index_select(0, rows), codebook))
    return indices


def _on_the_device(x: Tensor, codebook: Tensor) -> Tensor:
    """The definition's ordered sum takes D operations there, so it gets only what a float64 shortlist leaves."""
    indices, close = shortlist.search(x, codebook, torch.float64)
    return _redo(close.cpu(), indices, x, codebook, _by_definition)


def _on_the_cpu(x: Tensor, codebook: Tensor) -> Tensor:
    return _by_definition(x.cpu(), codebook.cpu()).to(x.device)


def _by_definition(x: Tensor, codebook: Tensor) -> Tensor:
    if len(x) * codebook.numel() <= DIRECT_ELEMENTS:
        return nearest_by_definition(x, codebook)
    if len(x) < _SUSPECT_DUPLICATES:
        return _narrow_down(x, codebook)
    kept = _first_of_each(codebook)
    return kept[_narrow_down(x, codebook[kept])]


def _narrow_down(x: Tensor, codes: Tensor) -> Tensor:
    scoring = prepare(codes, x.dtype, torch.float64)
    elements = _CPU_ELEMENTS if x.is_cpu else _GPU_ELEMENTS
    blocks = x.split(max(1, elements // max(codes.shape)))
    return torch.cat([_nearest_candidate(block, codes, scoring, elements) for block in blocks])


def _first_of_each(codes: Tensor) -> Tensor:
    """The indices, ascending, of the codes that repeat no earlier one."""
    wide = np.ascontiguousarray(codes.cpu().double().numpy())
    _, first = np.unique(wide.view(f"V{wide.itemsize * wide.shape[1]}").ravel(), return_index=True)
    return send(torch.from_numpy(np.sort(first)), codes.device)


def _nearest_candidate(x: Tensor, codes: Tensor, scoring: Scoring, elements: int) -> Tensor:
    """Float64 scores rule out nearly every code; the definition chooses among the rest."""
    centred = scoring.centred(x)
    scores = torch.addmm(scoring.bias, centred, scoring.weights.T)
    best, best_codes = scores.min(1)
    ruled_out = scores > (best + scoring.margins(centred, best_codes))[:, None]
    # Every distance of a row that holds a NaN or an infinity is +∞, so it keeps index 0.
    rows, candidates = (~ruled_out & x.isfinite().all(1, keepdim=True)).nonzero(as_tuple=True)
    distances = scores.fill_(torch.inf)
    pairs = max(1, elements // x.shape[1])
    for row, code in zip(rows.split(pairs), candidates.split(pairs), strict=True):
        distances[row, code] = squared_distances(x[row], codes[code])
    return distances.argmin(1)
