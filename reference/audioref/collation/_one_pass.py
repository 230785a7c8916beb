"""A fast path for ``pad_rows`` on the CPU: it writes each value once."""

import ctypes
import math

import torch
from torch import Tensor

# Up to here a batch lies in the cache, and a call of torch for each row costs more than its threads gain.
_MOST_BYTES_FOR_ONE_THREAD = 2**24


def pad_in_one_pass(rows: list[Tensor], fill: float, length: int, left: bool) -> Tensor:
    """Rows (T, …) of one dtype and equal further axes, without gradient, padded and stacked as (B, length, …)."""
    batch = rows[0].new_empty((len(rows), length, *rows[0].shape[1:]))
    suits_one_thread = batch.nbytes <= _MOST_BYTES_FOR_ONE_THREAD or torch.get_num_threads() == 1
    if _is_zero_bytes(fill) and suits_one_thread and all(map(_is_plain_memory, rows)):
        _copy_bytes(rows, batch, left)
    else:
        _copy_with_torch(rows, batch, fill, left)
    return batch


def _is_zero_bytes(fill: float) -> bool:
    return fill == 0 and math.copysign(1, fill) > 0


def _is_plain_memory(row: Tensor) -> bool:
    return type(row) is Tensor and row.is_cpu and row.is_contiguous() and not (row.is_conj() or row.is_neg())


def _copy_bytes(rows: list[Tensor], batch: Tensor, left: bool) -> None:
    start, slot = batch.data_ptr(), batch.nbytes // len(rows)
    for row in rows:
        size = row.nbytes
        gap = slot - size
        if gap < 0:
            raise ValueError(f"a row of {size} bytes doesn't fit in {slot}")
        ctypes.memmove(start + gap if left else start, row.data_ptr(), size)
        ctypes.memset(start if left else start + size, 0, gap)
        start += slot


def _copy_with_torch(rows: list[Tensor], batch: Tensor, fill: float, left: bool) -> None:
    sizes: list[int] = []
    for row in rows:
        steps = row.shape[0]
        gap = batch.shape[1] - steps
        sizes += (gap, steps) if left else (steps, gap)
    pieces = batch.flatten(0, 1).split_with_sizes(sizes)
    places, gaps = (pieces[1::2], pieces[::2]) if left else (pieces[::2], pieces[1::2])
    torch._foreach_copy_(places, rows)
    if _is_zero_bytes(fill):
        torch._foreach_zero_(gaps)
    else:
        for padding in gaps:
            padding.fill_(fill)
