"""The fused CPU kernel in 16-bit integers, which x86 processors multiply twice as fast as float32.

Centred rows and codes are scaled alike and rounded to a grid, on which scores are exact. Rounding moves a vector by
at most √D / 2, and so a distance by at most √D. The nearest code on the grid is therefore the true one if every other
is more than 2·√D further away.
"""

import math

import numpy as np

from audioref.quantization.search.simd import GROUP, TILE
from audioref.quantization.search.tiles import (
    BATCH,
    TILES_PER_BATCH,
    aligned,
    compiled,
    groups_in_doubt,
    nearest_in_groups,
    rough_distance,
    score_tiles,
)

# Of vectors shorter than this, the elements fit 16 bits and the scores |c|²/2 − x·c fit 32.
RADIUS = np.float32(2**15 - 1)
_NEVER_WINS = 2**31 - 1
# Centring and scaling in float32 move a vector by up to 3·2⁻²⁴ of the radius besides, which is 0.006.
_SCALING_ERROR = 0.01
# The grid reaches this far beyond the longest vector that was seen, for rounding and for the rows that weren't.
_HEADROOM = 1.25
# A grid that reaches further than this many lengths of a usual code is too coarse to tell codes apart.
_WIDEST_REACH = 16


def choose_scale(some_rows: np.ndarray, codes: np.ndarray, centre: np.ndarray) -> np.float32 | None:
    """The scale of a grid that holds every code and most rows, or None if no grid suits them."""
    code_lengths, row_lengths = _lengths(codes, centre), _lengths(some_rows, centre)
    reach = _HEADROOM * np.maximum(code_lengths.max(), np.fmax.reduce(row_lengths))
    usual = np.sort(code_lengths)[len(codes) // 2]
    # Within these limits, nothing that matters underflows or overflows in float32.
    return np.float32(RADIUS / reach) if 2.0**-40 < reach < min(2.0**40, _WIDEST_REACH * usual) else None


@compiled
def _lengths(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    lengths = np.empty(len(vectors))
    for row in range(len(vectors)):
        lengths[row] = math.sqrt(rough_distance(vectors[row], centre))
    return lengths


@compiled
def prepare(codes: np.ndarray, centre: np.ndarray, scale: np.float32) -> tuple[np.ndarray, np.ndarray, np.float32]:
    """The weights (groups, ⌈D / 2⌉, GROUP), each a pair of elements of −c; the bias ⌊|c|² / 2⌋; and the scale."""
    count, dimensions = codes.shape
    groups, pairs = -(-count // GROUP), -(-dimensions // 2)
    weights, bias = np.zeros((groups, pairs, GROUP), np.int32), np.full((groups, GROUP), _NEVER_WINS, np.int32)
    rounded = np.zeros(2 * pairs, np.int16)
    paired = rounded.view(np.int32)
    for code in range(count):
        group, member, norm = code // GROUP, code % GROUP, np.int64(0)
        for dimension in range(dimensions):
            value = np.int32(np.rint(np.float32(centre[dimension] - codes[code, dimension]) * scale))
            rounded[dimension] = value
            norm += value * value
        for pair in range(pairs):
            weights[group, pair, member] = paired[pair]
        bias[group, member] = norm // 2
    return weights, bias, scale


@compiled
def search_rows(
    x: np.ndarray,
    indices: np.ndarray,
    close: np.ndarray,
    codes: np.ndarray,
    centre: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    scale: np.float32,
) -> None:
    """Fill in each row's best code, and whether the row is off the grid or has too many codes in doubt."""
    groups, pairs, _ = weights.shape
    tiles, minima = aligned(TILES_PER_BATCH, pairs, np.int32), aligned(TILES_PER_BATCH, groups, np.int32)
    best, winners = aligned(TILES_PER_BATCH, 2, np.int32), np.empty((TILES_PER_BATCH, TILE), np.int32)
    rounded, norms = np.zeros((TILE, 2 * pairs), np.int16), np.empty((TILES_PER_BATCH, TILE))
    ceilings, room = np.empty(TILE), np.empty(groups, np.uint32)
    most_in_doubt = max(4, groups // 16)  # With more, the float32 kernel is quicker.
    lead = 2 * (math.sqrt(len(centre)) + 2 * _SCALING_ERROR)

    for start in range(0, len(x), BATCH):
        first_rows = range(start, min(start + BATCH, len(x)), TILE)
        for tile, first in enumerate(first_rows):
            _round_rows(x[first : first + TILE], centre, scale, rounded)
            _transpose_pairs(rounded.view(np.int32), tiles[tile], norms[tile])
        best.fill(_NEVER_WINS)
        score_tiles(tiles[: len(first_rows)], weights, bias, minima, best, winners)

        for tile, first in enumerate(first_rows):
            for lane in range(TILE):
                # A squared distance is |x|² + 2·score, and 1 more if the bias was rounded down.
                distance = np.sqrt(norms[tile, lane] + 2.0 * best[tile, 0, lane] + 1)
                ceilings[lane] = ((distance + lead) ** 2 - norms[tile, lane]) / 2
            for lane in range(min(TILE, len(x) - first)):
                row = first + lane
                indices[row], close[row] = winners[tile, lane], norms[tile, lane] >= np.float64(RADIUS) ** 2
                if not (close[row] or best[tile, 1, lane] > ceilings[lane]):
                    in_doubt = groups_in_doubt(minima[tile], lane, ceilings[lane], room)
                    close[row] = len(in_doubt) > most_in_doubt
                    if not close[row]:
                        indices[row] = nearest_in_groups(x[row], codes, in_doubt)


@compiled
def _round_rows(rows: np.ndarray, centre: np.ndarray, scale: np.float32, rounded: np.ndarray) -> None:
    for row in range(len(rows)):
        for dimension in range(len(centre)):
            rounded[row, dimension] = np.int32(_on_grid(np.float32(rows[row, dimension] - centre[dimension]) * scale))


@compiled
def _transpose_pairs(paired: np.ndarray, tile: np.ndarray, norms: np.ndarray) -> None:
    """(TILE, pairs) → ``tile`` (pairs, TILE), and the exact squared lengths on the grid."""
    norms.fill(0)
    for pair in range(len(tile)):
        for lane in range(TILE):
            tile[pair, lane] = paired[lane, pair]
    for pair in range(len(tile)):
        for lane in range(TILE):
            low, high = np.int16(tile[pair, lane]), np.int16(tile[pair, lane] >> 16)
            norms[lane] += np.int32(low * low + high * high)


@compiled
def _on_grid(value: np.float32) -> np.float32:
    """NaN, and whatever doesn't fit, becomes the radius, which puts its row off the grid."""
    return np.rint(value) if abs(value) < RADIUS else RADIUS
