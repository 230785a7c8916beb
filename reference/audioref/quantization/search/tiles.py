"""What the two fused CPU kernels share: rows in tiles, the scan of the codebook, and the look at groups in doubt."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from audioref.quantization.search.simd import GROUP, TILE, pick_members, scan

# The tiles of one batch take turns on a slice of the codebook, and both stay in the second-level cache.
TILES_PER_BATCH = 8
BATCH = TILES_PER_BATCH * TILE
_WEIGHTS_PER_SLICE = 1 << 16
_LANES_PER_CACHE_LINE = 16


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    try:
        return numba.njit(nogil=True, cache=True, **options)(function)
    except RuntimeError:  # No folder for the cache is writable.
        return numba.njit(nogil=True, **options)(function)


@functools.partial(compiled, fastmath={"reassoc"})
def rough_distance(a: np.ndarray, b: np.ndarray) -> float:
    """The definition's terms, summed in whichever order is quickest."""
    total = 0.0
    for dimension in range(len(a)):
        total += (np.float64(a[dimension]) - np.float64(b[dimension])) ** 2
    return total


@compiled
def aligned(tiles: int, lines: int, dtype: Any) -> np.ndarray:
    """Zeros (tiles, lines, TILE) of four bytes that start a cache line: a vector across two costs two loads."""
    size = tiles * lines * TILE
    memory = np.zeros(size + _LANES_PER_CACHE_LINE, dtype)
    skip = -np.int64(memory.ctypes.data // 4) % _LANES_PER_CACHE_LINE
    return memory[skip : skip + size].reshape(tiles, lines, TILE)


@compiled
def score_tiles(
    tiles: np.ndarray, weights: np.ndarray, bias: np.ndarray, minima: np.ndarray, best: np.ndarray, winners: np.ndarray
) -> None:
    """Fill in each group's least score, and each row's best two scores and best code. ``best`` starts at the worst."""
    groups, lines, _ = weights.shape
    groups_per_slice = max(1, _WEIGHTS_PER_SLICE // (lines * GROUP))
    winners.fill(0)
    for first in range(0, groups, groups_per_slice):
        last = min(first + groups_per_slice, groups)
        for tile in range(len(tiles)):
            scan(tiles[tile], weights, bias, minima[tile], best[tile], winners[tile], first, last)
    for tile in range(len(tiles)):
        pick_members(tiles[tile], weights, bias, best[tile], winners[tile])


@compiled
def groups_in_doubt(minima: np.ndarray, lane: int, ceiling: float, room: np.ndarray) -> np.ndarray:
    """The groups, ascending, in which the row at ``lane`` has a score up to ``ceiling``, as a view of ``room``."""
    found = np.uint32(0)
    for group in range(len(minima)):  # With no branch to mispredict.
        room[found] = group
        found += np.uint32(minima[group, lane] <= ceiling)
    return room[:found]


@compiled
def nearest_in_groups(row: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> int:
    """The definition, among the codes of ``groups``, which ascend."""
    nearest, least = 0, np.inf
    for group in groups:
        for code in range(group * GROUP, min((group + 1) * GROUP, len(codes))):
            if rough_distance(row, codes[code]) > least * (1 + len(row) * 2.0**-50):
                continue
            distance = 0.0
            for dimension in range(len(row)):
                difference = np.float64(row[dimension]) - np.float64(codes[code, dimension])
                distance += difference * difference
            if distance < least:
                nearest, least = code, distance
    return nearest
