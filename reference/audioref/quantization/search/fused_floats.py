"""The fused CPU kernel in float32, with the scores and margins of ``scoring``."""

import numpy as np
import torch

from audioref.quantization.search.scoring import code_limit, row_limit
from audioref.quantization.search.simd import GROUP, TILE
from audioref.quantization.search.tiles import (
    BATCH,
    TILES_PER_BATCH,
    aligned,
    compiled,
    groups_in_doubt,
    nearest_in_groups,
    score_tiles,
)

_CODE_LIMIT, _ROW_LIMIT = code_limit(torch.float32), row_limit(torch.float32)
# A row with more groups than this in doubt is left to float64 matrix products, which are then quicker.
_MOST_GROUPS_IN_DOUBT = 32


@compiled
def prepare(
    codes: np.ndarray, centre: np.ndarray, error: float, underflow: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """``scoring.prepare``'s weights, bias, code margins and row factor, laid out for ``scan``.

    Torch's many small operations would take a twentieth of a search at D = 8, on one thread.
    """
    count, dimensions = codes.shape
    groups = -(-count // GROUP)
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
    return weights, bias, code_margins, 2 * error


@compiled
def search_rows(
    x: np.ndarray,
    indices: np.ndarray,
    close: np.ndarray,
    codes: np.ndarray,
    centre: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    code_margins: np.ndarray,
    row_factor: float,
) -> None:
    """Fill in each row's best code, and whether that is too close to call."""
    groups, dimensions, _ = weights.shape
    tiles, minima = aligned(TILES_PER_BATCH, dimensions, np.float32), aligned(TILES_PER_BATCH, groups, np.float32)
    best, winners = aligned(TILES_PER_BATCH, 2, np.float32), np.empty((TILES_PER_BATCH, TILE), np.int32)
    norms, room = np.empty(TILE, np.float32), np.empty(groups, np.uint32)

    for start in range(0, len(x), BATCH):
        first_rows = range(start, min(start + BATCH, len(x)), TILE)
        for tile, first in enumerate(first_rows):
            _transpose_centred(x[first : first + TILE], centre, tiles[tile])
        best.fill(np.inf)
        score_tiles(tiles[: len(first_rows)], weights, bias, minima, best, winners)

        for tile, first in enumerate(first_rows):
            norms.fill(0)
            for dimension in range(dimensions):
                for lane in range(TILE):
                    norms[lane] += tiles[tile, dimension, lane] * tiles[tile, dimension, lane]
            for lane in range(min(TILE, len(x) - first)):
                row, code = first + lane, winners[tile, lane]
                ceiling = best[tile, 0, lane] + norms[lane] * row_factor + code_margins[code]
                indices[row], close[row] = code, not norms[lane] < _ROW_LIMIT
                if not (close[row] or best[tile, 1, lane] > ceiling):
                    in_doubt = groups_in_doubt(minima[tile], lane, ceiling, room)
                    close[row] = len(in_doubt) > _MOST_GROUPS_IN_DOUBT
                    if not close[row]:
                        indices[row] = nearest_in_groups(x[row], codes, in_doubt)


@compiled
def _transpose_centred(rows: np.ndarray, centre: np.ndarray, tile: np.ndarray) -> None:
    for dimension in range(len(centre)):
        for lane in range(len(rows)):
            tile[dimension, lane] = rows[lane, dimension] - centre[dimension]
