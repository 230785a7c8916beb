"""The contract of a nearest-code search."""

from pathlib import Path

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.codebook_search.traits import CodebookSearchTraits, CodebookSearchTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, as_tensor, expect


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


def smoke(trial: CodebookSearchTrial) -> None:
    width = trial.traits.dim or 4
    result = trial.call(torch.randn(6, width, device=trial.device), torch.randn(5, width, device=trial.device))
    if isinstance(result, tuple):
        raise AdapterError("the adapter returned a tuple; return the indices alone")
    indices = as_tensor(result, "the adapter's result")
    if indices.shape != (6,) or indices.is_floating_point():
        raise AdapterError(f"for 6 rows the adapter returned {indices.dtype} of shape {tuple(indices.shape)}")


KIND = Kind(
    name="codebook_search",
    summary="Finds the code nearest to each vector.",
    arguments=("x", "codebook"),
    returns="integer indices (N,) for `x` (N, D) and `codebook` (K, D)",
    smoke=smoke,
    traits=CodebookSearchTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)
