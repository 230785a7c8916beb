"""Scoring on a GPU without ever writing the scores out. Importing this module needs Triton."""

import contextlib
import os

import torch
import triton
import triton.language as tl
from torch import Tensor

from audioref.quantization.search.scoring import prepare

BLOCKS = {"ROWS": 64, "CODES": 64, "DIMENSIONS": 16}
_ELEMENTS_PER_LAUNCH = 1 << 23
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


@triton.jit
def best_two_kernel(  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types.
    x,
    weights,
    bias,
    indices,
    gaps,
    row_count,
    CODE_COUNT: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    CODES: tl.constexpr,
    DIMENSIONS: tl.constexpr,
):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    members = tl.arange(0, CODES)
    least = tl.full((ROWS,), float("inf"), tl.float32)
    second = tl.full((ROWS,), float("inf"), tl.float32)
    index = tl.zeros((ROWS,), tl.int32)
    for first_code in range(0, CODE_COUNT, CODES):
        codes = first_code + members
        scores = tl.zeros((ROWS, CODES), tl.float32)
        for first_dimension in range(0, WIDTH, DIMENSIONS):
            columns = first_dimension + tl.arange(0, DIMENSIONS)
            left_mask = (rows[:, None] < row_count) & (columns[None, :] < WIDTH)
            right_mask = (codes[None, :] < CODE_COUNT) & (columns[:, None] < WIDTH)
            left = tl.load(x + rows[:, None] * WIDTH + columns[None, :], left_mask, other=0.0)
            right = tl.load(weights + codes[None, :].to(tl.int64) * WIDTH + columns[:, None], right_mask, other=0.0)
            # The error bound is float32's, so TF32 won't do.
            scores = tl.dot(left, right, scores, input_precision="ieee")
        scores += tl.load(bias + codes, codes < CODE_COUNT, other=float("inf"))[None, :]
        # Only a row that is never sure can hold a NaN, and reductions differ on what they make of one.
        scores = tl.where(scores < float("inf"), scores, float("inf"))
        best, member = tl.min(scores, 1), tl.argmin(scores, 1)
        runner_up = tl.min(tl.where(members[None, :] == member[:, None], float("inf"), scores), 1)
        second = tl.minimum(tl.minimum(second, runner_up), tl.maximum(least, best))
        index = tl.where(best < least, first_code + member, index)
        least = tl.minimum(least, best)
    tl.store(indices + rows, tl.minimum(index, CODE_COUNT - 1).to(tl.int64), rows < row_count)
    tl.store(gaps + rows, second - least, rows < row_count)


def search(x: Tensor, codebook: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's best code, and whether that is too close to call."""
    if not (x.is_cuda or INTERPRETED):
        raise ValueError(f"backend 'triton' needs CUDA tensors or TRITON_INTERPRET=1, got tensors on {x.device}")
    scoring = prepare(codebook, x.dtype, torch.float32)
    indices, close = x.new_empty(len(x), dtype=torch.int64), x.new_empty(len(x), dtype=torch.bool)
    rows = max(1, _ELEMENTS_PER_LAUNCH // x.shape[1])
    with torch.cuda.device(x.device) if x.is_cuda else contextlib.nullcontext():
        for start in range(0, len(x), rows):
            centred = scoring.centred(x[start : start + rows]).contiguous()
            codes, gaps = indices[start : start + rows], centred.new_empty(len(centred))
            launch = best_two_kernel[(triton.cdiv(len(centred), BLOCKS["ROWS"]),)]
            launch(centred, scoring.weights, scoring.bias, codes, gaps, len(centred), *codebook.shape, **BLOCKS)
            close[start : start + rows] = ~(gaps > scoring.margins(centred, codes))
    return indices, close
