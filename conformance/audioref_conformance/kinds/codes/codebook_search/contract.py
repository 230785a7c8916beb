"""The contract of a nearest-code search."""

import torch

from audioref_conformance.kinds.codes.codebook_search.traits import CodebookSearchTraits, CodebookSearchTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, as_tensor, template_beside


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
    template=template_beside(__file__),
)
