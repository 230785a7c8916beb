"""Scoring on the CPU without writing all the scores out. Importing this module needs numba."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from audioref.quantization._vectors import working_dtype
from audioref.quantization.search.scoring import CENTRE_SAMPLE, code_limit, relative_error, row_limit, underflow_error
from audioref.quantization.search.simd import GROUP, TILE, pick_members, scan
from audioref.quantization.search.threads import in_threads

# The tiles of one batch take turns on a slice of the codebook, and both stay in the second-level cache.
_TILES_PER_BATCH = 8
_WEIGHTS_PER_SLICE = 1 << 16
# Threads take pieces of about this many products, 0.3 ms of work, so that a busy core takes fewer.
_PRODUCTS_PER_PIECE = 1 << 24
_CACHE_LINE_FLOATS = 16
_CODE_LIMIT, _ROW_LIMIT = code_limit(torch.float32), row_limit(torch.float32)
# A row with more groups than this in doubt is left to float64 matrix products, which are then quicker.
_MOST_GROUPS_IN_DOUBT = 32


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # No folder for the cache is writable.
        return numba.njit(nogil=True)(function)


def search(x: Tensor, codebook: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's best code, and whether that is too close to call."""
    dtype = working_dtype(x, codebook)
    codes = np.ascontiguousarray(codebook.to(dtype).numpy())
    error, underflow = relative_error(codes.shape[1], torch.float32), underflow_error(codes.shape[1], torch.float32)
    sample = np.sort(codes[:: max(1, len(codes) // CENTRE_SAMPLE)], axis=0)
    prepared = _prepare(codes, sample[(len(sample) - 1) // 2], error, underflow)
    indices, close = np.empty(len(x), np.int64), np.empty(len(x), np.bool_)
    batch = TILE * _TILES_PER_BATCH
    rows = batch * min(16, max(1, _PRODUCTS_PER_PIECE // (batch * codebook.numel())))

    array = x.numpy() if x.dtype == dtype else None  # NumPy slices faster. Other rows are converted piece by piece.

    def search_piece(start: int) -> None:
        piece = slice(start, start + rows)
        block = np.ascontiguousarray(x[piece].to(dtype).numpy() if array is None else array[piece])
        _search_rows(block, codes, *prepared, 2 * error, indices[piece], close[piece])

    in_threads(search_piece, range(0, len(x), rows))
    return torch.from_numpy(indices), torch.from_numpy(close)


@_compiled
def _prepare(
    codes: np.ndarray, median: np.ndarray, error: float, underflow: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """``scoring.prepare``'s centre, weights, bias and code margins, laid out for ``scan``.

    Torch's many small operations would take a twentieth of a search at D = 8, on one thread.
    """
    count, dimensions = codes.shape
    groups = -(-count // GROUP)
    centre = median.copy()
    centre[~np.isfinite(centre)] = 0
    # The last group is filled up with codes that never win.
    weights = np.zeros((groups, dimensions, GROUP), np.float32)
    bias = np.full((groups, GROUP), np.inf, np.float32)
    code_margins = np.full(groups * GROUP, np.inf, np.float32)
    for code in range(count):
        group, member, norm = code // GROUP, code % GROUP, np.float32(0)
        for dimension in range(dimensions):
            centred = np.float32(codes[code, dimension] - centre[dimension])
            weights[group, dimension, member] = -2 * centred
            norm += centred * centred
        if norm < _CODE_LIMIT:
            bias[group, member], code_margins[code] = norm * (1 - error), norm * (2 * error) + underflow
        else:
            weights[group, :, member], bias[group, member] = 0, _CODE_LIMIT / 2
    return centre, weights, bias, code_margins


@_compiled
def _search_rows(
    x: np.ndarray,
    codes: np.ndarray,
    centre: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    code_margins: np.ndarray,
    row_factor: float,
    indices: np.ndarray,
    close: np.ndarray,
) -> None:
    count, dimensions = x.shape
    groups = len(weights)
    tiles = _aligned(_TILES_PER_BATCH, dimensions)
    minima = _aligned(_TILES_PER_BATCH, groups)
    best = _aligned(_TILES_PER_BATCH, 2)
    winners = np.empty((_TILES_PER_BATCH, TILE), np.int32)
    norms, ceilings = np.empty(TILE, np.float32), np.empty(TILE, np.float32)
    in_doubt = np.empty(groups, np.uint32)
    groups_per_slice = max(1, _WEIGHTS_PER_SLICE // (dimensions * GROUP))
    tiles.fill(0)

    for start in range(0, count, _TILES_PER_BATCH * TILE):
        rows = min(_TILES_PER_BATCH * TILE, count - start)
        used = -(-rows // TILE)
        for tile in range(used):
            _transpose_centred(x[start + tile * TILE : start + (tile + 1) * TILE], centre, tiles[tile])
        best.fill(np.inf)
        winners.fill(0)
        for first in range(0, groups, groups_per_slice):
            last = min(first + groups_per_slice, groups)
            for tile in range(used):
                scan(tiles[tile], weights, bias, minima[tile], best[tile], winners[tile], first, last)

        for tile in range(used):
            pick_members(tiles[tile], weights, bias, best[tile], winners[tile])
            norms.fill(0)
            for dimension in range(dimensions):
                for lane in range(TILE):
                    norms[lane] += tiles[tile, dimension, lane] * tiles[tile, dimension, lane]
            first_row = start + tile * TILE
            lanes, all_sure = min(TILE, count - first_row), True
            for lane in range(lanes):
                code = winners[tile, lane]
                ceilings[lane] = best[tile, 0, lane] + norms[lane] * row_factor + code_margins[code]
                sure = norms[lane] < _ROW_LIMIT and best[tile, 1, lane] > ceilings[lane]
                indices[first_row + lane], close[first_row + lane] = code, not sure
                all_sure &= sure
            if all_sure:
                continue
            for lane in range(lanes):
                row = first_row + lane
                if close[row] and norms[lane] < _ROW_LIMIT:
                    found, ceiling = np.uint32(0), ceilings[lane]
                    for group in range(groups):  # With no branch to mispredict.
                        in_doubt[found] = group
                        found += np.uint32(minima[tile, group, lane] <= ceiling)
                    if found <= _MOST_GROUPS_IN_DOUBT:
                        indices[row], close[row] = _nearest_in_groups(x[row], codes, in_doubt[:found]), False


@_compiled
def _transpose_centred(rows: np.ndarray, centre: np.ndarray, tile: np.ndarray) -> None:
    for dimension in range(len(centre)):
        for lane in range(len(rows)):
            tile[dimension, lane] = rows[lane, dimension] - centre[dimension]


@_compiled
def _nearest_in_groups(row: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> int:
    """The definition, among the codes of ``groups``, which ascend."""
    nearest, least = 0, np.inf
    for group in groups:
        for code in range(group * GROUP, min((group + 1) * GROUP, len(codes))):
            distance = 0.0
            for dimension in range(len(row)):
                difference = np.float64(row[dimension]) - np.float64(codes[code, dimension])
                distance += difference * difference
            if distance < least:
                nearest, least = code, distance
    return nearest


@_compiled
def _aligned(tiles: int, lines: int) -> np.ndarray:
    """An empty float32 array (tiles, lines, TILE) that starts a cache line: a vector across two costs two loads."""
    size = tiles * lines * TILE
    memory = np.empty(size + _CACHE_LINE_FLOATS, np.float32)
    skip = -np.int64(memory.ctypes.data // 4) % _CACHE_LINE_FLOATS
    return memory[skip : skip + size].reshape(tiles, lines, TILE)
