"""A fast path for ``pad_rows``: it writes each value once, and leaves the loop over the rows to torch."""

import math

import torch
from torch import Tensor


def pad_in_one_pass(rows: list[Tensor], fill: float, length: int, left: bool) -> Tensor:
    """Rows (T, …) of one dtype, without gradient, padded along their first axis and stacked as (B, length, …)."""
    batch = rows[0].new_empty((len(rows), length, *rows[0].shape[1:]))
    sizes: list[int] = []
    for row in rows:
        steps = row.shape[0]
        sizes += (length - steps, steps) if left else (steps, length - steps)
    pieces = batch.flatten(0, 1).split_with_sizes(sizes)
    places, gaps = (pieces[1::2], pieces[::2]) if left else (pieces[::2], pieces[1::2])
    torch._foreach_copy_(places, rows)
    if fill == 0 and math.copysign(1, fill) > 0:
        torch._foreach_zero_(gaps)
    else:
        for gap in gaps:
            gap.fill_(fill)
    return batch
