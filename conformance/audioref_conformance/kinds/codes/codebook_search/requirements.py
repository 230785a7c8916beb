"""What a nearest-code search must do."""

import itertools
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance.kinds.codes.codebook_search.contract import KIND
from audioref_conformance.kinds.codes.codebook_search.driver import indices_of, search
from audioref_conformance.kinds.codes.codebook_search.traits import CodebookSearchTrial
from audioref_conformance.kinds.toolkit import Violation, expect, expect_close

EPS = torch.finfo(torch.float32).eps
EUCLIDEAN = {"metric": ("euclidean",)}


def shapes(trial: CodebookSearchTrial) -> dict[str, Any]:
    # Past 20 rows faiss, and past 25 cdist, change to a matrix product.
    width = st.just(trial.traits.dim) if trial.traits.dim else st.integers(1, 64)
    return {"rows": st.integers(1, 60), "codes": st.integers(1, 70), "width": width, "seed": st.integers(0, 99)}


def _pinned(*sizes: tuple[int, int, int], **others: Iterable[Any]) -> Any:
    """Each size, which is (rows, codes, width), with each combination of the values of the ``others``."""
    combinations = [dict(zip(others, values, strict=True)) for values in itertools.product(*others.values())]
    return lambda trial: [
        {"rows": rows, "codes": codes, "width": trial.traits.dim or width, "seed": 0, **more}
        for more in combinations
        for rows, codes, width in sizes
    ]


def data(rows: int, codes: int, width: int, seed: int) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(rows, width, generator=generator), torch.randn(codes, width, generator=generator)


def _wide(trial: CodebookSearchTrial, vectors: Tensor) -> Tensor:
    return F.normalize(vectors.double(), dim=1) if trial.traits.metric == "cosine" else vectors.double()


def _distances(x: Tensor, codebook: Tensor) -> Tensor:
    squared = torch.cdist(x, codebook, compute_mode="donot_use_mm_for_euclid_dist").square()
    return squared.nan_to_num(torch.inf, torch.inf)


def _rounding(x: Tensor, *codes: Tensor) -> Tensor:
    """How far float32 can misjudge two codes through |x|² − 2x·c + |c|²: a rounding for each term summed."""
    norms = sum((x.square().sum(1) + chosen.square().sum(1) for chosen in codes), torch.zeros(()))
    return (x.shape[1] + 4) * EPS * norms.nan_to_num(0, 0)


def _expect_as_near(
    trial: CodebookSearchTrial, x: Tensor, codebook: Tensor, got: Tensor, other: Tensor | None, how: str
) -> None:
    """Each row's code is, within rounding, as near as its code in ``other``, or as the nearest."""
    x, codebook = _wide(trial, x), _wide(trial, codebook)
    distances = _distances(x, codebook)
    other = distances.argmin(1) if other is None else other
    own, others = (distances.gather(1, indices[:, None])[:, 0] for indices in (got, other))
    wrong = ((own - others).abs() > _rounding(x, codebook[got], codebook[other])).nonzero().flatten()
    if len(wrong):
        row = int(wrong[0])
        raise Violation(
            f"row {row} gets code {int(got[row])} at squared distance {own[row]:.6g}, but {how} code {int(other[row])} "
            f"at {others[row]:.6g} ({len(wrong)} of {len(x)} rows)"
        )


def _expect_nearest(trial: CodebookSearchTrial, x: Tensor, codebook: Tensor, origin: float = 0) -> None:
    got = search(trial, x, codebook)
    _expect_as_near(trial, x.double() - origin, codebook.double() - origin, got, None, "the nearest is")


@KIND.must(
    given=lambda trial: shapes(trial) | {"scale": st.sampled_from([1.0, 0.001, 1000.0])},
    pinned=lambda trial: [
        *_pinned((1, 1, 1), (600, 300, 8), (200, 1030, 64), (10_050, 9, 2), (30, 40, 515), scale=[1.0])(trial),
        *_pinned((60, 70, 4), scale=[0.001, 1000.0])(trial),
    ],
)
def nearest(trial: CodebookSearchTrial, scale: float, **shape: int) -> None:
    """Each row gets a code that is nearest, within the rounding of float32. Near ties may fall either way.

    Vectors go to the wrong codes, so the quantisation error is higher than the codebook allows, and nothing says so.
    """
    x, codebook = data(**shape)
    _expect_nearest(trial, x * scale, codebook * scale)


@nearest.also(pinned=_pinned((30, 9, 5)))
def _with_repeated_codes(trial: CodebookSearchTrial, **shape: int) -> None:
    """Codebooks that were started or revived from a small batch hold equal codes."""
    x, codes = data(**shape)
    trial.step("each code comes twice")
    _expect_nearest(trial, x, torch.cat([codes, codes.flip(0)]))


@nearest.also(pinned=_pinned((30, 9, 5)))
def _after_an_update_in_place(trial: CodebookSearchTrial, **shape: int) -> None:
    """Training changes the codebook under the same tensor, which a cached index or norm may miss."""
    x, codebook = data(**shape)
    held = codebook.to(trial.device, copy=True)
    trial.call(x.to(trial.device, copy=True), held)
    trial.step("the codebook is then updated in place")
    updated = codebook.roll(1, 0)
    got = indices_of(trial.call(x.to(trial.device, copy=True), held.copy_(updated)), len(x), len(updated))
    _expect_as_near(trial, x, updated, got, None, "the nearest is")


@KIND.must(given=lambda trial: {n: s for n, s in shapes(trial).items() if n != "rows"}, pinned=_pinned((0, 300, 16)))
def own_code(trial: CodebookSearchTrial, codes: int, width: int, seed: int, rows: int = 0) -> None:
    """A row that equals a code gets that code, or one that rounding can't tell from it.

    Re-encoding decoded audio changes its tokens, as when a distance rounds below zero and its root is NaN.
    """
    _, codebook = data(rows, codes, width, seed)
    _expect_nearest(trial, codebook.flip(0), codebook)


# Large enough for a search to split the codebook, but within the range of int16, in which tokens are often kept.
@own_code.also(pinned=_pinned((2, 20_001, 4)))
def _at_the_end_of_a_large_codebook(trial: CodebookSearchTrial, **shape: int) -> None:
    x, codebook = data(**shape)
    _expect_nearest(trial, codebook[-len(x) :], codebook)


@KIND.must(given=shapes, pinned=_pinned((300, 20, 8), (4100, 20, 4)), cost=2)
def batch_independent(trial: CodebookSearchTrial, **shape: int) -> None:
    """A row's code doesn't depend on the other rows or on their number, beyond near ties.

    A file gets other tokens in a batch than alone, so training and inference disagree.
    """
    x, codebook = data(**shape)
    together = search(trial, x, codebook)
    for rows in (slice(0, 1), slice(-1, None), slice(-7, None), slice(len(x) // 2, None)):
        apart = search(trial, x[rows], codebook)
        how = f"in a batch of {len(x)} and not {len(apart)} it gets"
        _expect_as_near(trial, x[rows], codebook, apart, together[rows], how)


_LAYOUTS = {
    "transposed": lambda tensor: tensor.T.contiguous().T,
    "every other column": lambda tensor: tensor.repeat_interleave(2, 1)[:, ::2],
    "every other row": lambda tensor: tensor.repeat_interleave(2, 0)[::2],
}


@KIND.must(
    given=lambda trial: shapes(trial) | {"layout": st.sampled_from(list(_LAYOUTS))},
    pinned=_pinned((30, 9, 5), layout=_LAYOUTS),
    cost=2,
)
def any_layout(trial: CodebookSearchTrial, layout: str, **shape: int) -> None:
    """Rows and codes that aren't contiguous in memory get the same answers as those that are.

    Latents come transposed from (B, D, T), and a search that reads their memory in order scrambles them.
    """
    x, codebook = data(**shape)
    plain = search(trial, x, codebook)
    for strided in ((_LAYOUTS[layout](x), codebook), (x, _LAYOUTS[layout](codebook))):
        _expect_as_near(trial, x, codebook, search(trial, *strided), plain, "from contiguous memory it gets")


@KIND.should(
    given=lambda trial: shapes(trial) | {"offset": st.sampled_from([100.0, 1000.0, 10_000.0])},
    pinned=_pinned((4200, 128, 64), offset=[1000.0]),
    cost=2,
    applies=EUCLIDEAN,
)
def off_origin(trial: CodebookSearchTrial, offset: float, **shape: int) -> None:
    """Moving rows and codes far from the origin together costs no accuracy.

    Latents with a large mean get nearly random codes: |x|² − 2x·c + |c|² rounds away the differences between them.
    """
    x, codebook = data(**shape)
    _expect_nearest(trial, x + offset, codebook + offset, origin=offset)


_PRECISIONS = {"bfloat16": torch.bfloat16, "float16": torch.float16, "autocast": torch.float32}


@KIND.should(
    given=lambda trial: shapes(trial) | {"precision": st.sampled_from(list(_PRECISIONS))},
    pinned=_pinned((1000, 256, 16), precision=_PRECISIONS),
    cost=2,
)
def low_precision(trial: CodebookSearchTrial, precision: str, **shape: int) -> None:
    """Half-precision input, or bfloat16 autocast, is searched as accurately as float32.

    Distances in bfloat16 have three digits, so many codes tie and the lowest indices are overused.
    """
    x, codebook = (tensor.to(_PRECISIONS[precision]) for tensor in data(**shape))
    with torch.autocast(trial.device.type, torch.bfloat16, enabled=precision == "autocast"):
        got = search(trial, x, codebook)
    _expect_as_near(trial, x, codebook, got, None, "the nearest is")


@KIND.should(given=shapes, pinned=_pinned((4, 2, 2), (300, 70, 8)), cost=2, applies=EUCLIDEAN)
def lowest_tie(trial: CodebookSearchTrial, **shape: int) -> None:
    """Among equal codes the lowest index wins.

    Tokens differ between devices or versions for the same audio and weights.
    """
    # Small integers, so that every way of computing a distance is exact.
    x, codes = ((3 * tensor).round() for tensor in data(**shape))
    codebook = torch.cat([codes, codes.flip(0)])
    got = search(trial, x, codebook)
    first = (codebook[got][:, None] == codebook).all(2).byte().argmax(1)
    for row in (got != first).nonzero().flatten().tolist():
        raise Violation(f"row {row} gets code {int(got[row])}, though code {int(first[row])} is equal to it")


@KIND.should(pinned=_pinned((0, 5, 4)))
def empty(trial: CodebookSearchTrial, **shape: int) -> None:
    """No rows give no indices.

    A batch that is all padding crashes one rank, and the others hang.
    """
    search(trial, *data(**shape))


@KIND.should(pinned=_pinned((5, 8, 4), (40, 40, 8), at=[0, 3]))
def nan_code(trial: CodebookSearchTrial, at: int, **shape: int) -> None:
    """A code that holds a NaN is never chosen. Refusing such a codebook with a `ValueError` is sound too.

    One NaN code captures every input, and the whole model's output turns NaN.
    """
    x, codebook = data(**shape)
    codebook[at, 0] = torch.nan
    try:
        got = search(trial, x, codebook)
    except ValueError:
        return
    expect(at not in got, f"the NaN code {at} is chosen for {int((got == at).sum())} of {len(x)} rows")
    _expect_as_near(trial, x, codebook, got, None, "the nearest is")


@KIND.should(pinned=_pinned((30, 9, 5)))
def inputs_untouched(trial: CodebookSearchTrial, **shape: int) -> None:
    """The rows and the codebook are as they were after a search.

    Centring or normalising in place changes the latents that the loss is computed from, or the codes themselves.
    """
    originals = data(**shape)
    given = [tensor.to(trial.device, copy=True) for tensor in originals]
    trial.call(*given)
    for name, tensor, original in zip(("x", "codebook"), given, originals, strict=True):
        expect_close(tensor, original, f"after the search, {name}")
