"""The whole search in two GPU kernels, with no wait for the device. Importing this module needs Triton.

The first bounds the distance from each row to each small group of codes from below, by a TF32 product. The second
takes direct distances in the groups that those bounds can't rule out, and applies the definition if two are close.
"""
# Triton reads annotations as its own types.
# mypy: allow-untyped-defs

import contextlib
import os

import torch
import triton
import triton.language as tl
from torch import Tensor

from audioref.quantization.search.scoring import (
    centre_of,
    code_limit,
    relative_error,
    row_limit,
    tf32_error,
    underflow_error,
)

GROUP = 16
BOUND_BLOCKS = {"ROWS": 64, "CODES": 128}
BOUND_OPTIONS = {"num_warps": 4, "num_stages": 2}
_ELEMENTS_PER_LAUNCH = 1 << 24
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


def search(x: Tensor, codebook: Tensor) -> tuple[Tensor, None]:
    """Each row's nearest code. No row is left to settle."""
    if not (x.is_cuda or INTERPRETED):
        raise ValueError(f"backend 'triton' needs CUDA tensors or TRITON_INTERPRET=1, got tensors on {x.device}")
    centre = centre_of(codebook, x.dtype).nan_to_num(0, 0, 0).contiguous()
    codes = codebook.to(centre.dtype).contiguous()
    (count, width), groups = codes.shape, -(-len(codes) // GROUP)
    errors = relative_error(width, torch.float32), underflow_error(width, torch.float32)
    blocks = {"GROUP": GROUP, "GROUPS": 64 if groups <= 64 else 256, "COLUMNS": 16 if width <= 16 else 64}
    indices = x.new_empty(len(x), dtype=torch.int64)
    step = max(1, _ELEMENTS_PER_LAUNCH // max(width, groups))
    with torch.cuda.device(x.device) if x.is_cuda else contextlib.nullcontext():
        for start in range(0, len(x), step):
            rows = x[start : start + step].to(centre.dtype).contiguous()
            arguments = (rows, codes, lower_bounds(rows, codes, centre), indices[start:], count, width, *errors)
            # A fused multiply-add would round once where the definition rounds twice.
            nearest_kernel[(len(rows),)](*arguments, **blocks, num_warps=1, enable_fp_fusion=False)
    return indices, None


def lower_bounds(rows: Tensor, codes: Tensor, centre: Tensor) -> Tensor:
    """(N, D), (K, D), (D,) → (N, groups): no code of a group has a smaller squared distance, but for underflow."""
    count, width = codes.shape
    bounds = rows.new_empty((len(rows), -(-count // GROUP)), dtype=torch.float32)
    tiles = -(-len(rows) // BOUND_BLOCKS["ROWS"]) * -(-count // BOUND_BLOCKS["CODES"])
    lowering = 1 - relative_error(width, torch.float32) - tf32_error(width)
    numbers = (len(rows), count, width, lowering, row_limit(torch.float32), code_limit(torch.float32))
    blocks = {"GROUP": GROUP, "COLUMNS": 16 if width <= 16 else 32, **BOUND_BLOCKS}
    bounds_kernel[(tiles,)](rows, codes, centre, bounds, *numbers, **blocks, **BOUND_OPTIONS)
    return bounds


@triton.jit(do_not_specialize=["row_count", "code_count"])
def bounds_kernel(
    x,
    codebook,
    centre,
    bounds,
    row_count,
    code_count,
    width,
    lowering,
    row_limit,
    code_limit,
    GROUP: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
    CODES: tl.constexpr,
):
    """One program takes a tile of ``ROWS`` by ``CODES``."""
    code_tiles = tl.cdiv(code_count, CODES)
    row_tile, code_tile = tl.program_id(0) // code_tiles, tl.program_id(0) % code_tiles
    rows, codes = row_tile * ROWS + tl.arange(0, ROWS), code_tile * CODES + tl.arange(0, CODES)
    products = tl.zeros((ROWS, CODES), tl.float32)
    row_norms, code_norms = tl.zeros((ROWS,), tl.float32), tl.zeros((CODES,), tl.float32)
    for first in range(0, width, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        origin = tl.load(centre + columns, columns < width, other=0.0)[None, :]
        left = (_load_tile(x, rows, row_count, columns, width) - origin).to(tl.float32)
        right = (_load_tile(codebook, codes, code_count, columns, width) - origin).to(tl.float32)
        products = tl.dot(left, tl.trans(right), products, input_precision="tf32")
        row_norms += tl.sum(left * left, 1)
        code_norms += tl.sum(right * right, 1)

    lower = (row_norms[:, None] + code_norms[None, :]) * lowering - 2 * products
    # A NaN, infinite or huge code is far from every row near the centre. Of other rows nothing is known.
    lower = tl.where(((code_norms < code_limit) & (codes < code_count))[None, :], lower, code_limit / 2)
    least = tl.min(tl.reshape(lower, (ROWS, CODES // GROUP, GROUP)), 2)
    least = tl.where((row_norms < row_limit)[:, None], least, float("-inf"))
    group_count = tl.cdiv(code_count, GROUP)
    groups = code_tile * (CODES // GROUP) + tl.arange(0, CODES // GROUP)
    inside = (rows < row_count)[:, None] & (groups < group_count)[None, :]
    tl.store(bounds + rows[:, None] * group_count + groups[None, :], least, inside)


@triton.jit(do_not_specialize=["code_count"])
def nearest_kernel(
    x,
    codebook,
    bounds,
    indices,
    code_count,
    width,
    error,
    underflow,
    GROUP: tl.constexpr,
    GROUPS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """One program takes one row. A code whose distance or bound reaches ``ceiling`` is not the nearest."""
    group_count = tl.cdiv(code_count, GROUP)
    row, row_bounds = x + tl.program_id(0) * width, bounds + tl.program_id(0) * group_count
    members, places = tl.arange(0, GROUP), tl.arange(0, GROUPS)
    least = tl.full((), float("inf"), tl.float32)
    second, ceiling, nearest = least, least, tl.zeros((), tl.int32)
    for first in range(0, group_count, GROUPS):
        waiting = tl.load(row_bounds + first + places, first + places < group_count, other=float("inf"))
        bound, place = tl.min(waiting, 0, return_indices=True)
        while bound < ceiling:
            first_code = (first + place) * GROUP
            distances = _direct_distances(row, codebook, first_code + members, code_count, width, COLUMNS)
            best, member = tl.min(distances, 0, return_indices=True)
            runner_up = tl.min(tl.where(members == member, float("inf"), distances), 0)
            second = tl.minimum(tl.minimum(second, runner_up), tl.maximum(least, best))
            nearest = tl.where(best < least, first_code + member, nearest)
            least = tl.minimum(least, best)
            ceiling = least + least * error + underflow
            waiting = tl.where(places == place, float("inf"), waiting)
            bound, place = tl.min(waiting, 0, return_indices=True)
    if second <= ceiling:
        nearest = _nearest_by_definition(row, codebook, row_bounds, ceiling, code_count, width, GROUP)
    tl.store(indices + tl.program_id(0), nearest.to(tl.int64))


@triton.jit
def _direct_distances(row, codebook, codes, code_count, width, COLUMNS: tl.constexpr):
    """In float32, summed in any order."""
    squares = tl.zeros((codes.shape[0], COLUMNS), tl.float32)
    for first in range(0, width, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        values = tl.load(row + columns, columns < width, other=0.0)[None, :]
        differences = (values - _load_tile(codebook, codes, code_count, columns, width)).to(tl.float32)
        squares += differences * differences
    distances = tl.sum(squares, 1)
    return tl.where((codes < code_count) & (distances < float("inf")), distances, float("inf"))


@triton.jit
def _nearest_by_definition(row, codebook, row_bounds, ceiling, code_count, width, GROUP: tl.constexpr):
    least, nearest = tl.full((), float("inf"), tl.float64), tl.zeros((), tl.int32)
    for group in range(tl.cdiv(code_count, GROUP)):
        if tl.load(row_bounds + group) < ceiling:
            codes = group * GROUP + tl.arange(0, GROUP)
            distances = tl.zeros((GROUP,), tl.float64)
            for column in range(width):
                values = tl.load(codebook + codes.to(tl.int64) * width + column, codes < code_count, other=float("nan"))
                differences = tl.load(row + column).to(tl.float64) - values.to(tl.float64)
                distances += differences * differences
            distances = tl.where(distances == distances, distances, float("inf"))
            best, member = tl.min(distances, 0, return_indices=True)
            nearest = tl.where(best < least, group * GROUP + member, nearest)
            least = tl.minimum(least, best)
    return nearest


@triton.jit
def _load_tile(matrix, rows, row_count, columns, width):
    inside = (rows < row_count)[:, None] & (columns < width)[None, :]
    return tl.load(matrix + rows.to(tl.int64)[:, None] * width + columns[None, :], inside, other=0.0)
