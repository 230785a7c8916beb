"""Exact nearest-code search."""

from torch import Tensor

from audioref.quantization.search.definition import nearest_by_definition


def nearest_code(x: Tensor, codebook: Tensor, backend: str = "auto") -> Tensor:
    return nearest_by_definition(x.detach(), codebook.detach())
