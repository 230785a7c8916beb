"""Padding, which the stack must keep from every stage. Revival is one stage's matter."""

from collections.abc import Callable

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.driver import batch
from audioref_conformance.kinds.codes.oracle import rounding
from audioref_conformance.kinds.codes.requirements import expect_masked_gradient, twins
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND
from audioref_conformance.kinds.codes.residual_quantizer.driver import ITEMS, Call, Stack, warmed
from audioref_conformance.kinds.codes.residual_quantizer.traits import TRAINS, ResidualQuantizerTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect, expect_close

_MASKED = {"mask": [True], **TRAINS}
# Each item has 30 real vectors and 30 of padding.
_REAL = torch.arange(ITEMS * 60) % 60 < 30


def _padded(seed: int, padding: float) -> Tensor:
    x = torch.full((len(_REAL), 8), padding)
    x[_REAL] = batch(seed)
    return x


def _train_twins(
    trial: ResidualQuantizerTrial, build: Callable[[], Stack], steps: int, *runs: tuple[float, Tensor]
) -> list[Call]:
    """The last of ``steps`` calls, for each of two runs' padding and mask."""
    calls = []
    for stack, (padding, real) in zip(twins(trial, build), runs, strict=True):
        trial.seed_global_rngs(0)
        calls.append([stack.train(_padded(step, padding), real) for step in range(steps)][-1])
    return calls


def _expect_any_padding_alike(trial: ResidualQuantizerTrial, build: Callable[[], Stack], steps: int) -> None:
    zeros, fives = _train_twins(trial, build, steps, (0.0, _REAL), (5.0, _REAL))
    for stage, (actual, expected) in enumerate(zip(fives.after, zeros.after, strict=True)):
        expect_close(actual, expected, f"with fives for padding, not zeros, codebook {stage}", rounding(expected))


@KIND.must(applies=_MASKED)
def mask(trial: ResidualQuantizerTrial) -> None:
    """Padding has no effect on how any stage's codebook learns.

    Codes are spent on padding, and the model changes with how batches are put together.
    """
    _expect_updates_ignore_padding(trial)


def _expect_updates_ignore_padding(trial: ResidualQuantizerTrial) -> None:
    _expect_any_padding_alike(trial, lambda: warmed(trial), 2)
    # Zeroed padding that still counts passes the test above.
    masked, counted = _train_twins(trial, lambda: warmed(trial), 1, (0.0, _REAL), (0.0, torch.ones_like(_REAL)))
    for stage, (before, one, other) in enumerate(zip(masked.before, masked.after, counted.after, strict=True)):
        # Rounding is far below a hundredth of the step, and 180 more vectors far above.
        same = (one - other).norm() < 0.01 * (one - before).norm()
        expect(not same, f"codebook {stage} learns from zero padding just what it learns from real zeros")


@KIND.must(applies=_MASKED)
def mask_start(trial: ResidualQuantizerTrial) -> None:
    """Codes that start from the first batches start from their real vectors.

    In a batch of short clips, most codes start on padding, and are dead from the first step.
    """
    try:
        _expect_updates_ignore_padding(trial)
    except Violation:
        raise NotApplicable("padding reaches the updates, which hides its effect on the start: see mask") from None
    _expect_any_padding_alike(trial, lambda: Stack(trial, 3), 3)


@KIND.must(applies={**_MASKED, "loss_free": [False]})
def mask_gradient(trial: ResidualQuantizerTrial) -> None:
    """The loss has no gradient on padding, and on real vectors the one that it has without a mask, but for its scale.

    The encoder is trained on padding, or by another loss whenever a batch has a mask.
    """
    calls = []
    inputs = [(batch(0), None), (_padded(0, 5.0), _REAL)]
    for stack, (x, real) in zip(twins(trial, lambda: warmed(trial)), inputs, strict=True):
        trial.seed_global_rngs(0)
        calls.append(stack.call(x, real))
    expect_masked_gradient(calls[0], calls[1], _REAL)
