"""What a loss between waves must do. It may be negative, unbounded below, and blind to scale, sign or phase."""

import math
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.model_calls import gaussian
from audioref_conformance.kinds.signal.audio_loss.contract import KIND
from audioref_conformance.kinds.signal.audio_loss.driver import Driver, driver_of, noisy
from audioref_conformance.kinds.signal.audio_loss.traits import AudioLossTrial
from audioref_conformance.kinds.toolkit import NotApplicable, expect

# A float32 sum of a million terms in another order moves by less than 1e-4 of itself. A loss in decibels may lie near 0
# though its terms don't, so this share is taken of the largest loss at hand.
_ROUNDING = 1e-3


@KIND.must()
def least_at_target(trial: AudioLossTrial) -> None:
    """No estimate scores lower than the target itself, and an unrelated one scores higher.

    Training moves away from the target, as when a ratio that should rise is minimised.
    """
    driver = driver_of(trial)
    target = driver.voices(2)
    # Rivals carry a little noise. On an exact multiple, a scale-invariant ratio measures only rounding and its epsilon.
    close = noisy(target, 40)
    least = driver.value(target, target)
    if math.isnan(least):  # An unbounded loss has no value there.
        least = driver.value(noisy(target, 70), target)
    unrelated = driver.value(driver.voices(2, seed=1), target)
    expect(least < unrelated, f"the target itself scores {least:.6g}, and an unrelated wave {unrelated:.6g}")
    rivals = {f"the target with noise at {snr_db} dB": noisy(target, snr_db) for snr_db in (30, 10)}
    rivals |= {f"about {gain} times the target": gain * close for gain in (-1, 0.01, 0.5, 0.9, 1.1, 2)}
    rivals |= {f"the target moved by {shift} samples": close.roll(shift, 1) for shift in (-1, 1, 256)}
    slack = _ROUNDING * abs(unrelated - driver.value(close, target))
    for name, estimate in rivals.items():
        value = driver.value(estimate, target)
        expect(not value < least - slack, f"{name} scores {value:.6g}, less than the target's own {least:.6g}")


def _own_losses(driver: Driver, estimate: Tensor, target: Tensor) -> list[float]:
    """Each item's loss in a batch of its own copies, so that a sum over items compares as a mean does."""
    if driver.is_random(estimate, target):
        raise NotApplicable("its value varies from call to call")
    return [driver.value(estimate[[row] * len(target)], target[[row] * len(target)]) for row in range(len(target))]


def _expect_mean_of_items(trial: AudioLossTrial, quiet_db: int) -> None:
    driver = driver_of(trial)
    loud, quiet = driver.voices(2).split(1)
    quiet = quiet * 10 ** (quiet_db / 20)
    estimate, target = torch.cat([noisy(loud, 30), noisy(0.3 * quiet, 0)]), torch.cat([loud, quiet])
    own, together = _own_losses(driver, estimate, target), driver.value(estimate, target)
    expect(
        abs(together - fmean(own)) <= _ROUNDING * max(map(abs, own)),
        f"a good item scores {own[0]:.4g}, and a bad one at {quiet_db} dB scores {own[1]:.4g}; together they score "
        f"{together:.4g}, not their mean of {fmean(own):.4g}",
    )


@KIND.must(pinned=[{"quiet_db": -40}, {"quiet_db": 0}], applies={"pooled": [False]})
def mean_over_items(trial: AudioLossTrial, quiet_db: int) -> None:
    """A batch's loss is the mean, or the sum, of its items' own, so that a quiet item counts beside a loud one.

    Quiet recordings are hardly trained on, and the validation loss moves with the batch size.
    """
    _expect_mean_of_items(trial, quiet_db)


@mean_over_items.also()
def _in_a_batch_of_one(trial: AudioLossTrial) -> None:
    driver = driver_of(trial)
    target = driver.voices(1)
    estimate = noisy(target, 10)
    (alone,) = _own_losses(driver, estimate, target)
    thrice = driver.value(estimate.repeat(3, 1), target.repeat(3, 1))
    expect(
        any(math.isclose(thrice, factor * alone, rel_tol=_ROUNDING) for factor in (1, 3)),
        f"an item scores {alone:.6g} alone, but three copies of it score {thrice:.6g}",
    )


@KIND.should(pinned=[{"quiet_db": -40}], applies={"pooled": [True]})
def quiet_items_count(trial: AudioLossTrial, quiet_db: int) -> None:
    """`mean_over_items`, for a loss that declares that it pools over the batch.

    Quiet recordings are hardly trained on, and the validation loss moves with the batch size.
    """
    _expect_mean_of_items(trial, quiet_db)


@KIND.should()
def ignores_batch_size(trial: AudioLossTrial) -> None:
    """Repeating every item of a batch leaves its loss as it is.

    The batch size, and the number of ranks that share it, change the loss's weight against other terms.
    """
    driver = driver_of(trial)
    target = driver.voices(2)
    estimate = noisy(target, 10)
    if driver.is_random(estimate, target):
        raise NotApplicable("its value varies from call to call")
    once, twice = driver.value(estimate, target), driver.value(estimate.repeat(2, 1), target.repeat(2, 1))
    expect(math.isclose(once, twice, rel_tol=_ROUNDING), f"2 items score {once:.6g}, and the same twice {twice:.6g}")


@KIND.must()
def pairs_rows(trial: AudioLossTrial) -> None:
    """Each estimate is compared with its own target, and with no other.

    Shapes that broadcast compare everything with everything, and the model learns the average of the batch.
    """
    driver = driver_of(trial)
    target = driver.voices(3)
    estimate = noisy(target, 20)
    paired, mixed_up = driver.value(estimate, target), driver.value(estimate.roll(1, 0), target)
    expect(
        abs(mixed_up - paired) > 1e-5 * abs(paired),
        f"estimates score {paired:.6g} against their own targets, and {mixed_up:.6g} against each other's",
    )


@pairs_rows.also()
def _in_every_term(trial: AudioLossTrial) -> None:
    driver = driver_of(trial)
    target = driver.voices(3)
    estimate = noisy(target, 20)
    own, paired = _own_losses(driver, estimate, target), driver.value(estimate, target)
    # The items are alike in level and error, so even a loss that pools them stays among their own.
    slack = max(own) - min(own) + 0.02 * abs(driver.value(estimate.roll(1, 0), target) - fmean(own))
    expect(
        abs(paired - fmean(own)) <= slack + _ROUNDING * abs(paired),
        f"three good estimates score {min(own):.4g} to {max(own):.4g} apart, but {paired:.4g} in one batch",
    )


def _silenced(driver: Driver, silent: str, part: str) -> tuple[Tensor, Tensor]:
    """A fair estimate and its target, with zeros in a ``part`` of the ``silent`` one, or of both."""
    target = driver.voices(2)
    waves = {"estimate": noisy(target, 10), "target": target}
    place = {"half an item": (1, slice(driver.length // 2, None)), "an item": (1,), "the batch": (slice(None),)}[part]
    for name, wave in waves.items():
        if silent in (name, "both"):
            wave[place] = 0
    return waves["estimate"], waves["target"]


def _silences(trial: AudioLossTrial) -> list[dict[str, str]]:
    parts = ["half an item", "an item", "the batch"] if trial.traits.silence else ["half an item"]
    return [{"silent": silent, "part": part} for part in parts for silent in ("target", "estimate", "both")]


@KIND.must(pinned=_silences)
def finite_on_silence(trial: AudioLossTrial, silent: str, part: str) -> None:
    """The loss is finite when the target, the estimate or both hold digital silence.

    One silent crop or empty stem makes the loss NaN, and the next step every weight.
    """
    driver = driver_of(trial)
    laws.finite({"the loss": driver.loss(*_silenced(driver, silent, part))})


@KIND.must(pinned=lambda trial: [{"silent": "neither", "part": "an item"}, *_silences(trial)])
def finite_gradients(trial: AudioLossTrial, silent: str, part: str) -> None:
    """Where the loss is finite, so is its gradient, also on digital silence.

    The logged loss looks well while a root or an angle at 0 turns the weights to NaN.
    """
    driver = driver_of(trial)
    value, gradient = driver.gradient(*_silenced(driver, silent, part))
    if math.isfinite(value):
        laws.finite({"the gradient": gradient})


@KIND.must()
def descends(trial: AudioLossTrial) -> None:
    """Every estimate gets a gradient, and a small step against it lowers the loss.

    A loss that is detached, or computed outside torch, is logged but trains nothing.
    """
    driver = driver_of(trial)
    target = driver.voices(2)
    estimate = noisy(0.7 * target, 5)
    before, gradient = driver.gradient(estimate, target)
    if not gradient.isfinite().all():
        raise NotApplicable("its gradient isn't finite")
    for row, own in enumerate(gradient):
        expect(own.any(), f"the loss is {before:.6g}, but estimate {row} gets no gradient")
    direction = F.normalize(gradient.double().flatten(), dim=0, eps=0).view_as(estimate).float() * estimate.norm()
    # How far a gradient holds depends on the loss, so any of these steps will do.
    after = min(driver.value(estimate - step * direction, target) for step in (1e-2, 1e-3, 1e-4, 1e-5))
    expect(after < before, f"the loss is {before:.7g}, and at least {after:.7g} after a step against its gradient")


def _padded_batch(driver: Driver) -> tuple[Tensor, Tensor, list[int], Tensor]:
    """An estimate and a target, padded with zeros; their lengths; and a mask that is True on the padding."""
    if not driver.takes_lengths:
        raise NotApplicable("it takes no lengths")
    lengths = [2 * driver.length, driver.length]
    driver.trial.step(f"lengths={lengths}")
    target = driver.voices(2).repeat(1, 2)
    padding = torch.arange(lengths[0]) >= torch.tensor(lengths)[:, None]
    return noisy(target, 10).masked_fill(padding, 0), target.masked_fill(padding, 0), lengths, padding


@KIND.must()
def ignores_padding(trial: AudioLossTrial) -> None:
    """Given lengths, the loss doesn't depend on what the padding holds, or on how much there is.

    The model is trained on what it gives beyond an item's end, and padding dilutes the loss of short items.
    """
    driver = driver_of(trial)
    estimate, target, lengths, padding = _padded_batch(driver)
    clean = driver.value(estimate, target, lengths)
    # Only the estimate's: a model fills its padding, and a collater leaves the target's at 0.
    filled = driver.value(torch.where(padding, gaussian(1, *target.shape), estimate), target, lengths)
    expect(
        math.isclose(clean, filled, rel_tol=_ROUNDING),
        f"the loss is {clean:.6g} with zeros in the estimate's padding, and {filled:.6g} with noise",
    )


@ignores_padding.also()
def _however_much(trial: AudioLossTrial) -> None:
    driver = driver_of(trial)
    estimate, target, lengths, _ = _padded_batch(driver)
    if driver.is_random(estimate, target):
        raise NotApplicable("its value varies from call to call")
    together = driver.value(estimate, target, lengths)
    own = [driver.value(estimate[[row] * 2, :n], target[[row] * 2, :n], [n, n]) for row, n in enumerate(lengths)]
    # Items may be weighted equally or by length. The 2% is for the frames that straddle an item's end.
    slack = 0.02 * max(map(abs, own))
    expect(
        min(own) - slack <= together <= max(own) + slack,
        f"without padding the items score {own[0]:.4g} and {own[1]:.4g}, but in one batch {together:.4g}",
    )
