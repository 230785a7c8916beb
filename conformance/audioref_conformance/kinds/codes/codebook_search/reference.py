"""The reference's search as subjects."""

from torch import Tensor

from audioref import nearest_code
from audioref_conformance.kinds.codes.codebook_search.contract import KIND
from audioref_conformance.kinds.codes.codebook_search.driver import search
from audioref_conformance.kinds.codes.codebook_search.requirements import data, shapes
from audioref_conformance.kinds.codes.codebook_search.traits import CodebookSearchTrial
from audioref_conformance.kinds.toolkit import NotApplicable


@KIND.reference()
def nearest_code_auto(x: Tensor, codebook: Tensor) -> Tensor:
    return nearest_code(x, codebook)


@KIND.reference()
def nearest_code_torch(x: Tensor, codebook: Tensor) -> Tensor:
    return nearest_code(x, codebook, backend="torch")


@KIND.baseline(given=shapes, tolerance=0)
def _indices(trial: CodebookSearchTrial, **shape: int) -> tuple[Tensor, Tensor]:
    if trial.traits.metric != "euclidean":
        raise NotApplicable("the reference searches by Euclidean distance")
    x, codebook = data(**shape)
    return search(trial, x, codebook), nearest_code(x, codebook)
