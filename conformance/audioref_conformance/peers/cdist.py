"""torch.cdist followed by min, the plain recipe."""

import torch
from torch import Tensor

import audioref_conformance as ac


@ac.codebook_search()
def cdist_then_min(x: Tensor, codebook: Tensor) -> Tensor:
    return torch.cdist(x.float(), codebook.float()).min(1).indices
