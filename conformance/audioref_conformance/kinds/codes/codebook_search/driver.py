"""Calls a search, and validates its indices."""

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.codebook_search.traits import CodebookSearchTrial
from audioref_conformance.kinds.toolkit import as_tensor, expect


def search(trial: CodebookSearchTrial, x: Tensor, codebook: Tensor) -> Tensor:
    """The subject's indices, on the CPU. It gets copies in the same layout, since it may work in place."""
    copies = (
        torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device=trial.device).copy_(t) for t in (x, codebook)
    )
    return indices_of(trial.call(*copies), len(x), len(codebook))


def indices_of(result: object, rows: int, codes: int) -> Tensor:
    indices = as_tensor(result, "the result")
    expect(indices.shape == (rows,), f"the result has shape {tuple(indices.shape)}, not ({rows},)")
    expect(not (rows and indices.is_floating_point()), f"the result has dtype {indices.dtype}, not an integer type")
    indices = indices.long()
    outside = indices[(indices < 0) | (indices >= codes)].tolist()
    expect(not outside, f"the result holds {outside[:1]}, outside 0…{codes - 1}")
    return indices
