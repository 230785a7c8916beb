"""Scoring on the CPU without writing all the scores out. Importing this module needs numba.

Integers go first where the processor and the data suit them, and float32 takes the rows that they leave.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from audioref.quantization._vectors import working_dtype
from audioref.quantization.search import fused_floats, fused_integers
from audioref.quantization.search.scoring import CENTRE_SAMPLE, relative_error, underflow_error
from audioref.quantization.search.simd import MULTIPLIES_PAIRS
from audioref.quantization.search.threads import in_threads
from audioref.quantization.search.tiles import BATCH

# Threads take pieces of about this many products, 0.3 ms of work, so that a busy core takes fewer.
_PRODUCTS_PER_PIECE = 1 << 25
_ROW_SAMPLE, _ROWS_GATHERED = 64, 1 << 14


def search(x: Tensor, codebook: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's best code, and whether that is too close to call."""
    dtype = working_dtype(x, codebook)
    codes = _array(codebook, dtype)
    sample = np.sort(codes[:: max(1, len(codes) // CENTRE_SAMPLE)], axis=0)
    median = sample[(len(sample) - 1) // 2]
    centre = np.where(np.isfinite(median), median, 0)

    def in_floats(rows: Tensor) -> tuple[Tensor, Tensor]:
        errors = relative_error(len(centre), torch.float32), underflow_error(len(centre), torch.float32)
        prepared = fused_floats.prepare(codes, centre, *errors)
        return _in_pieces(fused_floats.search_rows, rows, dtype, codes, centre, *prepared)

    some_rows = _array(x[:: max(1, len(x) // _ROW_SAMPLE)], dtype)
    if not (MULTIPLIES_PAIRS and (scale := fused_integers.choose_scale(some_rows, codes, centre))):
        return in_floats(x)
    prepared = fused_integers.prepare(codes, centre, scale)
    indices, close = _in_pieces(fused_integers.search_rows, x, dtype, codes, centre, *prepared)
    left = torch.from_numpy(close.numpy().nonzero()[0])
    for rows in left.split(_ROWS_GATHERED) if len(left) else ():
        indices[rows], close[rows] = in_floats(x[rows])
    return indices, close


def _in_pieces(
    search_rows: Callable[..., None], x: Tensor, dtype: torch.dtype, codes: np.ndarray, *prepared: object
) -> tuple[Tensor, Tensor]:
    indices, close = np.empty(len(x), np.int64), np.empty(len(x), np.bool_)
    rows = BATCH * min(16, max(1, _PRODUCTS_PER_PIECE // (BATCH * codes.size)))
    array = x.numpy() if x.dtype == dtype else None  # NumPy slices faster. Other rows are converted piece by piece.

    def search_piece(start: int) -> None:
        piece = slice(start, start + rows)
        block = _array(x[piece], dtype) if array is None else np.ascontiguousarray(array[piece])
        search_rows(block, indices[piece], close[piece], codes, *prepared)

    in_threads(search_piece, range(0, len(x), rows))
    return torch.from_numpy(indices), torch.from_numpy(close)


def _array(vectors: Tensor, dtype: torch.dtype) -> np.ndarray:
    return np.ascontiguousarray(vectors.to(dtype).numpy())
