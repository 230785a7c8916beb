"""Where a loss and its gradient must stay finite."""

import math

import hypothesis
import torch
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.signal.audio_loss.contract import KIND
from audioref_conformance.kinds.signal.audio_loss.driver import Driver, driver_of
from audioref_conformance.kinds.signal.audio_loss.inputs import usual_weights
from audioref_conformance.kinds.signal.audio_loss.traits import SIGNALS, AudioLossTrial
from audioref_conformance.kinds.toolkit import NotApplicable

_ROWS = {"an item": slice(1, None), "the batch": slice(None)}


def _silenced(driver: Driver, silent: str, part: str) -> tuple[Tensor, Tensor]:
    """A fair estimate and its target, with zeros in a ``part`` of the ``silent`` one, or of both."""
    estimate, target = driver.pair(2, 10)
    place = (1, slice(driver.length // 2, None)) if part == "half an item" else _ROWS[part]
    for name, values in {"estimate": estimate, "target": target}.items():
        if silent in (name, "both"):
            values[place] = 0
    return estimate, target


def _silences(trial: AudioLossTrial) -> list[dict[str, str]]:
    if trial.traits.takes not in SIGNALS["takes"]:
        return []
    parts = ["half an item", "an item", "the batch"] if trial.traits.silence else ["half an item"]
    return [{"silent": silent, "part": part} for part in parts for silent in ("target", "estimate", "both")]


@KIND.must(pinned=_silences, applies=SIGNALS)
def finite_on_silence(trial: AudioLossTrial, silent: str, part: str) -> None:
    """The loss is finite when the target, the estimate or both hold digital silence.

    One silent crop or empty stem makes the loss NaN, and the next step every weight.
    """
    driver = driver_of(trial)
    laws.finite({"the loss": driver.call(*_silenced(driver, silent, part)).total})


@KIND.must(pinned=lambda trial: [{"silent": "neither", "part": "an item"}, *_silences(trial)])
def finite_gradients(trial: AudioLossTrial, silent: str, part: str) -> None:
    """Where the loss is finite, so is its gradient, also on digital silence.

    The logged loss looks well while a root or an angle at 0 turns the weights to NaN.
    """
    driver = driver_of(trial)
    value, gradient = driver.gradient(*_silenced(driver, silent, part))
    if math.isfinite(value):
        laws.finite({"the gradient": gradient})


def _expect_finite(driver: Driver, estimate: Tensor, target: Tensor, weights: Tensor | None = None) -> None:
    value, gradient = driver.gradient(estimate, target, weights)
    laws.finite({"the loss": torch.tensor(value), "the gradient": gradient})


@KIND.must(
    pinned=[{"without": without, "part": part} for without in ("events", "weight") for part in _ROWS],
    applies={"silence": [True]},
)
def finite_without_events(trial: AudioLossTrial, without: str, part: str) -> None:
    """The loss and its gradient are finite when an item or the batch has no event, or `weights` of 0.

    One clip without an onset is divided by its count of 0, and the next step makes every weight NaN.
    """
    driver = driver_of(trial)
    if trial.traits.takes != "events" and not driver.takes_weights:
        raise NotApplicable("it takes neither events nor weights")
    if not (trial.traits.takes == "events" if without == "events" else driver.takes_weights):
        hypothesis.reject()
    estimate, target = driver.pair(2, 10)
    weights = usual_weights(target, torch.tensor([target.shape[1]] * 2))
    (target if without == "events" else weights)[_ROWS[part]] = 0
    _expect_finite(driver, estimate, target, weights)


@KIND.should(applies={"takes": ["transcripts"], "silence": [True]})
def finite_without_labels(trial: AudioLossTrial) -> None:
    """The loss and its gradient are finite when an item's transcript is empty.

    Unless the corpus is filtered first, one recording without speech ends the run.
    """
    driver = driver_of(trial)
    estimate, target = driver.pair(2, 10)
    target[1] = 0
    _expect_finite(driver, estimate, target)


@KIND.should(pinned=[{"gain": 60}, {"gain": -60}], applies={"takes": ["events", "classes", "transcripts", "scores"]})
def finite_when_confident(trial: AudioLossTrial, gain: int) -> None:
    """The loss and its gradient are finite for logits or scores that are very sure, rightly or wrongly.

    A sigmoid rounds to 1 from a logit of 17 on, so its complement's logarithm ends a run that was going well.
    """
    driver = driver_of(trial)
    estimate, target = driver.pair(2, 10)
    _expect_finite(driver, gain * estimate, target)
