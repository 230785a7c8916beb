"""Check it with: audioref check THIS_FILE.py"""

from torch import Tensor

import audioref_conformance as ac
from audioref import nearest_code  # Import your own search instead.


# metric="cosine" if it normalises rows and codes. dim=8 if it takes only that D.
@ac.codebook_search(metric="euclidean")
def my_search(x: Tensor, codebook: Tensor) -> Tensor:
    # x is (N, D) and codebook (K, D). Return the N indices.
    return nearest_code(x, codebook)
