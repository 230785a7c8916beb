"""Scoring on the CPU without ever writing the scores out. Importing this module needs numba."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from audioref.quantization.search.scoring import prepare
from audioref.quantization.search.simd import GROUP, TILE, scan
from audioref.quantization.search.threads import in_threads

# The tiles of one batch take turns on a slice of the codebook, and both stay in the second-level cache.
_TILES_PER_BATCH = 8
_WEIGHTS_PER_SLICE = 1 << 16
# Threads take pieces of about this many products, 0.3 ms of work, so that a busy core takes fewer.
_PRODUCTS_PER_PIECE = 1 << 24
_CACHE_LINE_FLOATS = 16


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # No folder for the cache is writable.
        return numba.njit(nogil=True)(function)


def search(x: Tensor, codebook: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's best code, and whether that is too close to call."""
    scoring = prepare(codebook, x.dtype, torch.float32)
    weights, bias = _pack(scoring.weights.numpy(), scoring.bias.numpy())
    prepared = (scoring.centre.numpy(), weights, bias, scoring.code_margins.numpy())
    indices, close = np.empty(len(x), np.int64), np.empty(len(x), np.bool_)
    batch = TILE * _TILES_PER_BATCH
    rows = batch * min(16, max(1, _PRODUCTS_PER_PIECE // (batch * codebook.numel())))

    def search_piece(start: int) -> None:
        piece = slice(start, start + rows)
        block = np.ascontiguousarray(x[piece].to(scoring.centre.dtype).numpy())
        _search_rows(block, *prepared, scoring.row_factor, scoring.row_limit, indices[piece], close[piece])

    in_threads(search_piece, range(0, len(x), rows))
    return torch.from_numpy(indices), torch.from_numpy(close)


@_compiled
def _pack(weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights in the order in which ``scan`` reads them, padded with codes that never win."""
    count, dimensions = weights.shape
    groups = -(-count // GROUP)
    packed = np.empty((groups, dimensions, GROUP), np.float32)
    padded_bias = np.empty(groups * GROUP, np.float32)
    for code in range(groups * GROUP):
        padded_bias[code] = bias[code] if code < count else np.inf
        for dimension in range(dimensions):
            packed[code // GROUP, dimension, code % GROUP] = weights[min(code, count - 1), dimension]
    return packed, padded_bias


@_compiled
def _search_rows(
    x: np.ndarray,
    centre: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    code_margins: np.ndarray,
    row_factor: float,
    row_limit: float,
    indices: np.ndarray,
    close: np.ndarray,
) -> None:
    count, dimensions = x.shape
    size = _TILES_PER_BATCH * dimensions * TILE
    memory = np.zeros(size + _CACHE_LINE_FLOATS, np.float32)
    # A vector that straddles two cache lines costs two loads.
    skip = -np.int64(memory.ctypes.data // 4) % _CACHE_LINE_FLOATS
    tiles = memory[skip : skip + size].reshape(_TILES_PER_BATCH, dimensions, TILE)
    best = np.empty((_TILES_PER_BATCH, 2, TILE), np.float32)
    codes = np.empty((_TILES_PER_BATCH, TILE), np.int32)
    norms = np.empty((_TILES_PER_BATCH, TILE), np.float32)
    groups_per_slice = max(1, _WEIGHTS_PER_SLICE // (dimensions * GROUP))

    for start in range(0, count, _TILES_PER_BATCH * TILE):
        rows = min(_TILES_PER_BATCH * TILE, count - start)
        used = -(-rows // TILE)
        for row in range(rows):
            tile, lane = row // TILE, row % TILE
            for dimension in range(dimensions):
                tiles[tile, dimension, lane] = x[start + row, dimension] - centre[dimension]
        best.fill(np.inf)
        codes.fill(0)
        norms.fill(0)
        for tile in range(used):
            for dimension in range(dimensions):
                for lane in range(TILE):
                    norms[tile, lane] += tiles[tile, dimension, lane] * tiles[tile, dimension, lane]
        for first in range(0, len(weights), groups_per_slice):
            last = min(first + groups_per_slice, len(weights))
            for tile in range(used):
                scan(tiles[tile], weights, bias, first, last, best[tile], codes[tile])
        for row in range(rows):
            tile, lane = row // TILE, row % TILE
            code, norm = codes[tile, lane], norms[tile, lane]
            gap = best[tile, 1, lane] - best[tile, 0, lane]
            indices[start + row] = code
            close[start + row] = not (norm < row_limit and gap > norm * row_factor + code_margins[code])
