"""Scoring by matrix products into one reused buffer, on any device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from audioref.quantization.search.scoring import prepare, product_dtype

# amin is many times faster than argmin, so the index is looked for only in the winning group of codes.
_GROUP = 32
_CPU_SCORES, _GPU_SCORES = 1 << 19, 1 << 23
_FEWEST_ROWS = 256


def search(x: Tensor, codebook: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's best code, and whether that is too close to call."""
    scoring = prepare(codebook, x.dtype, product_dtype(x.device))
    padding = -len(codebook) % _GROUP
    weights = F.pad(scoring.weights, (0, 0, 0, padding)) if padding else scoring.weights
    bias = F.pad(scoring.bias, (0, padding), value=torch.inf)[:, None]
    rows = max(_FEWEST_ROWS, (_CPU_SCORES if x.is_cpu else _GPU_SCORES) // max(weights.shape))
    buffer = weights.new_empty(len(weights) * min(rows, len(x)))
    indices, close = x.new_empty(len(x), dtype=torch.int64), x.new_empty(len(x), dtype=torch.bool)
    for start in range(0, len(x), rows):
        centred = scoring.centred(x[start : start + rows])
        scores = buffer[: len(weights) * len(centred)].view(len(weights), len(centred))
        groups = torch.addmm(bias, weights, centred.T, out=scores).view(-1, _GROUP, len(centred))
        _, group, other_groups = _best_two(groups.amin(1))
        best, member, same_group = _best_two(groups.gather(0, group.expand(1, _GROUP, -1))[0])
        # A NaN row can land on the padding.
        codes = (group * _GROUP + member).clamp_(max=len(codebook) - 1)
        indices[start : start + rows] = codes
        close[start : start + rows] = ~(other_groups.minimum(same_group) - best > scoring.margins(centred, codes))
    return indices, close


def _best_two(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Along axis 0: the least score, its place, and the second least. Overwrites ``scores``."""
    best, place = scores.min(0)
    return best, place, scores.scatter_(0, place[None], torch.inf).amin(0)
