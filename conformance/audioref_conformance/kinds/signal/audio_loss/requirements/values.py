"""What a loss must make of good and bad estimates, alone and in batches.

It may be negative, unbounded below, and blind to scale, sign or phase.
"""

import math
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

from audioref_conformance.kinds.signal.audio_loss.contract import KIND
from audioref_conformance.kinds.signal.audio_loss.driver import ROUNDING, Driver, driver_of
from audioref_conformance.kinds.signal.audio_loss.inputs import by_critic, noisy, voices, without_first_event_class
from audioref_conformance.kinds.signal.audio_loss.traits import ESTIMATES, AudioLossTrial
from audioref_conformance.kinds.toolkit import NotApplicable, expect


def _own_and_mixed_up(driver: Driver, rows: int, snr_db: float) -> tuple[float, float]:
    """The loss of estimates against their own targets, and against each other's."""
    estimate, target = driver.pair(rows, snr_db)
    own, mixed_up = driver.value(estimate, target), driver.value(estimate.roll(1, 0), target)
    if driver.traits.takes == "events" and math.isclose(own, mixed_up, rel_tol=1e-5):
        # Rows may differ only in when their events come, which a loss that pools time rightly can't see.
        estimate, target = without_first_event_class(driver.traits, estimate, target)
        return driver.value(estimate, target), driver.value(estimate.roll(1, 0), target)
    return own, mixed_up


@KIND.must(applies=ESTIMATES)
def least_at_target(trial: AudioLossTrial) -> None:
    """An unrelated estimate scores higher than a good one, and no wave scores lower than the target itself.

    Training moves away from the target, as when a ratio that should rise is minimised.
    """
    driver = driver_of(trial)
    if trial.traits.takes != "waves":  # Smoothed labels and priors rightly move the least value off the target.
        near, far = _own_and_mixed_up(driver, 2, 30)
        expect(near < far, f"good estimates score {near:.6g}, and unrelated ones {far:.6g}")
        return
    _, target = driver.pair(2, 30)
    # Rivals carry a little noise. On an exact multiple, a scale-invariant ratio measures only rounding and its epsilon.
    close = noisy(target, 40)
    least = driver.value(target, target)
    if math.isnan(least):  # An unbounded loss has no value there.
        least = driver.value(noisy(target, 70), target)
    unrelated = driver.value(voices(1, 2, driver.length), target)
    expect(least < unrelated, f"the target itself scores {least:.6g}, and an unrelated wave {unrelated:.6g}")
    rivals = {f"the target with noise at {snr_db} dB": noisy(target, snr_db) for snr_db in (30, 10)}
    rivals |= {f"about {gain} times the target": gain * close for gain in (-1, 0.01, 0.5, 0.9, 1.1, 2)}
    rivals |= {f"the target moved by {shift} samples": close.roll(shift, 1) for shift in (-1, 1, 256)}
    slack = ROUNDING * abs(unrelated - driver.value(close, target))
    for name, estimate in rivals.items():
        value = driver.value(estimate, target)
        expect(not value < least - slack, f"{name} scores {value:.6g}, less than the target's own {least:.6g}")


def _own_losses(driver: Driver, estimate: Tensor, target: Tensor) -> list[float]:
    """Each item's loss in a batch of its own copies, so that a sum over items compares as a mean does."""
    if driver.is_random(estimate, target):
        raise NotApplicable("its value varies from call to call")
    return [driver.value(estimate[[row] * len(target)], target[[row] * len(target)]) for row in range(len(target))]


def _between_batch_sizes(trial: AudioLossTrial) -> float:
    """Losses on frames and labels often add 1 to a count before they divide by it, and an item has 12 events."""
    return ROUNDING if trial.traits.takes == "waves" else 0.1


def _expect_mean_of_items(trial: AudioLossTrial, quiet_db: int) -> None:
    if trial.traits.takes != "waves":
        raise NotApplicable("only waves are judged by their level")
    driver = driver_of(trial)
    loud, quiet = voices(0, 2, driver.length).split(1)
    quiet = quiet * 10 ** (quiet_db / 20)
    estimate, target = torch.cat([noisy(loud, 30), noisy(0.3 * quiet, 0)]), torch.cat([loud, quiet])
    own, together = _own_losses(driver, estimate, target), driver.value(estimate, target)
    expect(
        abs(together - fmean(own)) <= ROUNDING * max(map(abs, own)),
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
    estimate, target = driver.pair(1, 10)
    (alone,) = _own_losses(driver, estimate, target)
    thrice = driver.value(estimate[[0] * 3], target[[0] * 3])
    expect(
        any(math.isclose(thrice, factor * alone, rel_tol=_between_batch_sizes(trial)) for factor in (1, 3)),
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
    estimate, target = driver.pair(2, 10)
    if driver.is_random(estimate, target):
        raise NotApplicable("its value varies from call to call")
    once, twice = driver.value(estimate, target), driver.value(estimate[[0, 1] * 2], target[[0, 1] * 2])
    expect(
        math.isclose(once, twice, rel_tol=_between_batch_sizes(trial)),
        f"2 items score {once:.6g}, and the same twice {twice:.6g}",
    )


@KIND.must(applies=ESTIMATES)
def pairs_rows(trial: AudioLossTrial) -> None:
    """Each estimate is compared with its own target, and with no other.

    Shapes that broadcast compare everything with everything, and the model learns the average of the batch.
    """
    paired, mixed_up = _own_and_mixed_up(driver_of(trial), 3, 20)
    expect(
        abs(mixed_up - paired) > 1e-5 * abs(paired),
        f"estimates score {paired:.6g} against their own targets, and {mixed_up:.6g} against each other's",
    )


@pairs_rows.also()
def _in_every_term(trial: AudioLossTrial) -> None:
    driver = driver_of(trial)
    estimate, target = driver.pair(3, 20)
    own, paired = _own_losses(driver, estimate, target), driver.value(estimate, target)
    # The items are alike in level and error, so even a loss that pools them stays among their own.
    slack = max(own) - min(own) + 0.02 * abs(driver.value(estimate.roll(1, 0), target) - fmean(own))
    expect(
        abs(paired - fmean(own)) <= slack + ROUNDING * abs(paired),
        f"three good estimates score {min(own):.4g} to {max(own):.4g} apart, but {paired:.4g} in one batch",
    )


@KIND.must()
def descends(trial: AudioLossTrial) -> None:
    """Every estimate, and every critic's score of it, gets a gradient, and a small step against it lowers the loss.

    A loss that is detached, or computed outside torch, is logged but trains nothing.
    """
    driver = driver_of(trial)
    estimate, target = driver.pair(2, 5)
    estimate = 0.7 * estimate
    before, gradient = driver.gradient(estimate, target)
    if not gradient.isfinite().all():
        raise NotApplicable("its gradient isn't finite")
    if trial.traits.takes == "conditions" and not gradient.flatten(1).any(1).all():
        expect(driver.call(estimate, target).total.requires_grad, f"the loss is {before:.6g}, but has no gradient")
        raise NotApplicable("its network may drop its conditions, or begin with a last layer of zeros")
    for row, own in enumerate(gradient):
        expect(own.any(), f"the loss is {before:.6g}, but estimate {row} gets no gradient")
    for critic, own in enumerate(by_critic(gradient) if trial.traits.takes == "scores" else ()):
        expect(own.any(), f"the loss is {before:.6g}, but the scores of critic {critic} of 3 get no gradient")
    direction = F.normalize(gradient.double().flatten(), dim=0, eps=0).view_as(estimate).float() * estimate.norm()
    # How far a gradient holds depends on the loss, so any of these steps will do.
    after = min(driver.value(estimate - step * direction, target) for step in (1e-2, 1e-3, 1e-4, 1e-5))
    expect(after < before, f"the loss is {before:.7g}, and at least {after:.7g} after a step against its gradient")
