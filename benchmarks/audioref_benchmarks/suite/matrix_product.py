"""The limit of codebook search and of a quantiser's step."""

from typing import Any

import torch

from audioref_benchmarks.measure import Measure


def time_matrix_product(measure: Measure, shape: tuple[int, int, int], **row: Any) -> None:
    count, size, dim = shape
    x, codebook = torch.ones(count, dim, device=row["device"]), torch.ones(size, dim, device=row["device"])
    # In blocks that stay in the cache, since no fast search writes all N·K scores out.
    rows = count if x.is_cuda else max(256, 2**19 // size)
    scores = x.new_empty(rows, size)
    blocks = x.split(rows) if measure.timed else [x[:rows]]
    products = measure(
        lambda: [torch.mm(block, codebook.T, out=scores[: len(block)]) for block in blocks],
        contender="matrix product",
        role="limit",
        **row,
    )
    assert products[-1][0, 0] == dim
