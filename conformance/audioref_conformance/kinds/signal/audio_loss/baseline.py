"""Compares two losses for ``audioref diff --against``, in value and gradient."""

from functools import partial
from typing import Any

from hypothesis.errors import UnsatisfiedAssumption
from torch import Tensor

from audioref_conformance.kinds.same_weights import Model, compare_models, gradients_at
from audioref_conformance.kinds.signal.audio_loss.contract import KIND
from audioref_conformance.kinds.signal.audio_loss.driver import Driver, driver_of
from audioref_conformance.kinds.signal.audio_loss.inputs import make_pair
from audioref_conformance.kinds.signal.audio_loss.traits import SIGNALS, AudioLossTrial
from audioref_conformance.kinds.toolkit import NotApplicable

_BATCHES = ("one item", "three items", "a quiet item", "a silent item", "a padded item")


@KIND.baseline(tolerance=0, takes_against=True, pinned=[{"batch": batch} for batch in _BATCHES])
def _beside_another(trial: AudioLossTrial, batch: str) -> tuple[Any, Any]:
    sorts, item_lengths, takes_lengths = zip(_inputs(trial), trial.on_other(_inputs), strict=True)
    if sorts[0] != sorts[1]:
        raise NotApplicable("the two declare other inputs")
    length, lengths = max(item_lengths), None
    if batch == "a padded item":
        if not all(takes_lengths):
            raise UnsatisfiedAssumption
        length, lengths = 2 * length, [2 * length, 2 * length, length]
    estimate, target = make_pair(trial.traits, 1 if batch == "one item" else 3, length, 10)
    if lengths:
        target[2, target.shape[1] // 2 :] = 0
    if batch in ("a quiet item", "a silent item"):
        if trial.traits.takes not in SIGNALS["takes"] or not (trial.traits.silence or batch == "a quiet item"):
            raise UnsatisfiedAssumption
        estimate[2] *= 0.01
        target[2] *= 0.01 if batch == "a quiet item" else 0
    return compare_models(trial, partial(_model, target=target, lengths=lengths), estimate)


def _inputs(trial: AudioLossTrial) -> tuple[Any, ...]:
    """The sort of input that it takes, the length of an item, and whether it takes lengths."""
    driver, traits = driver_of(trial), trial.traits
    return (traits.takes, traits.width if "D" in traits.axes else None), driver.length, driver.takes_lengths


def _model(trial: AudioLossTrial, target: Tensor, lengths: list[int] | None) -> Model:
    driver = Driver(trial)

    def observe(x: Tensor) -> dict[str, Tensor]:
        x = x.clone().requires_grad_()
        loss = driver.call(x, target, lengths).total
        return {"the loss": loss.detach()} | gradients_at(loss, x, dict(driver.modules.named_parameters()))

    return Model(driver.modules, observe)
