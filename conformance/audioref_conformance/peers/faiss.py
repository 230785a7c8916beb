"""faiss's exact index."""

from typing import Any

import faiss
from torch import Tensor

import audioref_conformance as ac


@ac.codebook_search()
def index_flat_l2(x: Tensor, codebook: Tensor) -> Any:
    index = faiss.IndexFlatL2(codebook.shape[1])
    index.add(codebook.float().cpu().numpy())
    return index.search(x.float().cpu().numpy(), 1)[1][:, 0]
