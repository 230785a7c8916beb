"""Padding, at each of the four places where it can get in."""

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.driver import noise
from audioref_conformance.kinds.codes.oracle import distances, expect_gradient, gradients, rescaled, rounding
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import Call, Driver
from audioref_conformance.kinds.codes.quantizer.inputs import FIRST, SECOND, TRAINING_RUN, TwoClouds
from audioref_conformance.kinds.codes.quantizer.traits import ENABLED, QuantizerTrial
from audioref_conformance.kinds.codes.requirements import expect_masked_gradient, twins
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect, expect_close

_MASKED = {"mask": [True]}
# Mostly padding, so that seven blind draws miss it with probability 5e-7.
_REAL = (torch.arange(512) < torch.tensor([[80], [48]])).flatten()


class _PaddedTwins:
    """Two quantisers in the same state, of which one gets zeros for padding, and the other one far-off vector."""

    def __init__(self, trial: QuantizerTrial, seed: int, data_init: bool = False, revival: bool = False) -> None:
        self.trial = trial
        self.quantizers = twins(trial, lambda: Driver(trial, data_init=data_init, revival=revival), seed)
        self.clouds = TwoClouds(self.quantizers[0], seed)
        self.paddings = torch.stack([torch.zeros(8), -2 * self.clouds.batch(FIRST, 1)[0]])

    def train(self, step: int, batch: Tensor, real: Tensor = _REAL) -> list[Call]:
        calls = []
        for quantizer, padding in zip(self.quantizers, self.paddings, strict=True):
            self.trial.seed_global_rngs(step)
            calls.append(quantizer.train(torch.where(real[:, None], batch, padding), real))
        return calls

    def settle(self) -> None:
        """Steps without padding, which get a start from data over with."""
        for step in range(3):
            self.train(step, self.clouds.batch(FIRST, 256), torch.ones(256, dtype=torch.bool))

    def from_padding(self, codebook: Tensor) -> Tensor:
        """(K,): each code's distance from the nearer of the two paddings, in radii of the data."""
        quantizer = self.quantizers[0]
        paddings = quantizer.geometry(quantizer.latents(self.paddings))
        return distances(quantizer.geometry(codebook), paddings).amin(1) / self.clouds.radii.min()


def _expect_alike(calls: list[Call], when: str) -> None:
    zeros, other = (call.after for call in calls)
    expect_close(other, zeros, f"with another padding than zeros, {when} the codebook", rounding(zeros))


def _with_and_without_padding(trial: QuantizerTrial, seed: int) -> tuple[list[Driver], Call, Call]:
    """Twins, one's call on 63 vectors, and the other's on those and 34 of padding. An odd count makes one item."""
    quantizers = twins(trial, lambda: Driver(trial), seed)
    x, calls = noise(seed, 97, 8), []
    for quantizer, batch, real in zip(quantizers, (x[:63], x), (None, torch.arange(97) < 63), strict=True):
        trial.seed_global_rngs(seed)
        quantizer.warm_up(seed)
        calls.append(quantizer.call(batch, real))
    return quantizers, calls[0], calls[1]


@KIND.must(**TRAINING_RUN, applies=_MASKED)
def mask(trial: QuantizerTrial, seed: int) -> None:
    """Padding has no effect on how the codebook learns, by its moving averages or its gradient.

    Codes are spent on padding, and the model changes with how batches are put together.
    """
    _expect_updates_ignore_padding(trial, seed)


def _expect_updates_ignore_padding(trial: QuantizerTrial, seed: int) -> None:
    pair = _PaddedTwins(trial, seed)
    pair.settle()
    for step in range(1, 3):
        _expect_alike(pair.train(step, pair.clouds.batch(FIRST, 1024)), f"after step {step}")
    if trial.traits.revival == "always":  # Which vectors are drawn may depend on the padding's length.
        return
    # Zeroed padding that still counts passes the test above.
    (first, second), plain, padded = _with_and_without_padding(trial, seed)
    if first.codebook_parameters():
        expected = gradients(plain.objective(), first.codebook_parameters())
        actual = gradients(padded.objective(), second.codebook_parameters())
        expect_gradient(actual, rescaled(expected, actual), "with padding, the codebook's gradient", "that without")
    expected = first.finish(plain).after
    expect_close(second.finish(padded).after, expected, "with padding, the codebook", rounding(expected))


def _updates_see_padding(trial: QuantizerTrial, seed: int) -> bool:
    """If they do, twins differ whatever else is right, and the one code that padding chooses goes to it."""
    try:
        _expect_updates_ignore_padding(trial, seed)
    except Violation:
        return True
    return False


@KIND.must(**TRAINING_RUN, applies={**_MASKED, "data_init": ENABLED})
def mask_start(trial: QuantizerTrial, seed: int) -> None:
    """Codes that start from the first batch start from its real vectors.

    In a batch of short clips, most codes start on padding, and are dead from the first step.
    """
    leaks = _updates_see_padding(trial, seed)
    pair, control = _PaddedTwins(trial, seed, data_init=True), Driver(trial, data_init=True)
    batch = pair.clouds.batch(FIRST, 1024)
    calls = pair.train(0, batch)
    # A start that fails even without padding may leave codes at zero.
    if (pair.from_padding(control.train(batch[_REAL]).after) > 1).all():
        on_padding = max(int((pair.from_padding(call.after) <= 1).sum()) for call in calls)
        expect(on_padding <= int(leaks), f"after the first batch, {on_padding} of 8 codes lie on its padding")
    if not leaks:
        _expect_alike(calls, "after the first batch")


@KIND.must(**TRAINING_RUN, applies={**_MASKED, "revival": ENABLED})
def mask_revival(trial: QuantizerTrial, seed: int) -> None:
    """Dead codes are replaced by real vectors, never by padding.

    A code that is revived on padding is dead again at once.
    """
    leaks = _updates_see_padding(trial, seed)
    pair = _PaddedTwins(trial, seed, data_init=True, revival=True)
    pair.settle()
    landed = torch.zeros(2, 8, dtype=torch.bool)
    for step in pair.quantizers[0].steps():
        calls = pair.train(step, pair.clouds.batch(SECOND, 1024))
        # A jump, since the averages of unused codes may drift to zero.
        landed |= torch.stack([(pair.from_padding(c.before) > 8) & (pair.from_padding(c.after) <= 1) for c in calls])
        count = int(landed.sum(1).max())
        expect(count <= int(leaks), f"by step {step}, {count} of 8 codes have been replaced by padding")
        if not leaks:
            _expect_alike(calls, f"after step {step}")
        if pair.clouds.near(calls[0].after, SECOND).sum() >= 8 - int(leaks):
            return
    raise NotApplicable(f"dead codes weren't revived in patience={trial.traits.patience} steps: see revives")


@KIND.must(**TRAINING_RUN, applies=_MASKED)
def mask_gradient(trial: QuantizerTrial, seed: int) -> None:
    """The loss has no gradient on padding, and on real vectors the one that it has without a mask, but for its scale.

    The encoder is trained on padding, or by another loss whenever a batch has a mask.
    """
    _, plain, padded = _with_and_without_padding(trial, seed)
    expect_masked_gradient(plain, padded, torch.arange(97) < 63)
