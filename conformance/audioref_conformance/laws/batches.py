"""Laws on what a model makes of a batch: an item's output owes nothing to the other rows, or to the padding.

Each takes ``run(x)``, which calls the model in evaluation mode and returns only what is to be judged, such as one
row's real frames. It is called three times under fixed draws, must not write to ``x``, and closes over the model's
other arguments. The global generators are left as they were. A model whose output is too random to judge raises
``NotApplicable``.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from audioref_conformance.expectations import expect_close
from audioref_conformance.laws.rounding import fixed_draws, gaussian, steady_output

Run = Callable[[Tensor], Tensor]


def same_frames(got: Tensor, expected: Tensor, what: str, allowance: float) -> None:
    """The two agree as far as both reach along each axis. How many frames there should be is another claim."""
    shared = tuple(slice(min(sizes)) for sizes in zip(got.shape, expected.shape, strict=False))
    expect_close(got[shared], expected[shared], what, allowance)


def same_output(run: Run, x: Tensor, other: Callable[[], Tensor], what: str, *, same_draws: bool) -> None:
    """``other()`` gives what ``run(x)`` gives. ``same_draws`` says that it calls the model on the same shapes."""
    expected, allowance = steady_output(run, x, same_draws=same_draws)
    with fixed_draws():
        same_frames(other(), expected, what, allowance)


def rows_independent(run: Run, batch: Tensor, row: int) -> None:
    """``run``, which gives the output of ``row``, gives the same when the other rows of ``batch`` (B, ...) change."""
    if batch.is_floating_point():
        # Louder and quieter by turns. Factors keep zeros and signs, and so padding and magnitudes.
        levels = torch.tensor([4, 0.25]).repeat(len(batch))[: len(batch) - 1]
        levels = torch.cat([levels[:row], torch.ones(1), levels[row:]]).view(-1, *[1] * (batch.ndim - 1))
        changed = batch * (levels * (0.5 * gaussian(0, *batch.shape)).exp()).to(batch)
        changed[row] = batch[row]
    else:  # The row's own ids are valid ones.
        changed = batch[row].expand_as(batch).clone()
    same_output(run, batch, lambda: run(changed), "between other items, an item's output", same_draws=True)


def ignores_padding_values(run: Run, batch: Tensor, padding: Tensor, filler: Tensor | None = None) -> None:
    """``run``, which gives real frames, gives the same when the padding of the float ``batch`` holds ``filler``.

    ``padding`` is a bool mask that broadcasts to ``batch``. The filler is by default loud noise, which is positive if
    the real frames are. It is finite, since sound code may multiply padding by 0.
    """
    if filler is None:
        real = batch.detach()[~padding.expand_as(batch)].float()
        filler = 3 * real.square().mean().sqrt() * gaussian(1, *batch.shape).to(real)
        filler = (filler.abs() if real.min() >= 0 else filler).to(batch)
    filled = torch.where(padding, filler, batch)
    same_output(run, batch, lambda: run(filled), "with noise as its padding, an item's output", same_draws=True)


def ignores_padding_amount(run: Run, x: Tensor, padded: Callable[[], Tensor]) -> None:
    """``run(x)`` gives an item's real frames, and ``padded()`` gives the same from a batch with more padding."""
    same_output(run, x, padded, "with more padding, an item's output", same_draws=False)
