"""Compares two losses for ``audioref diff --against``, in value and gradient."""

from typing import Any

from hypothesis.errors import UnsatisfiedAssumption
from torch import Tensor

from audioref_conformance.kinds.same_weights import gradients_at, other_trial, share_weights, side_by_side
from audioref_conformance.kinds.signal.audio_loss.contract import KIND
from audioref_conformance.kinds.signal.audio_loss.driver import Driver
from audioref_conformance.kinds.signal.audio_loss.inputs import make_pair
from audioref_conformance.kinds.signal.audio_loss.traits import SIGNALS, AudioLossTrial
from audioref_conformance.kinds.toolkit import NotApplicable

_BATCHES = ("one item", "three items", "a quiet item", "a silent item", "a padded item")


@KIND.baseline(tolerance=0, takes_against=True, pinned=[{"batch": batch} for batch in _BATCHES])
def _beside_another(trial: AudioLossTrial, batch: str) -> tuple[Any, Any]:
    drivers = Driver(trial), Driver(other_trial(trial))
    sorts = [(each.traits.takes, each.traits.width if "D" in each.traits.axes else None) for each in drivers]
    if sorts[0] != sorts[1]:
        raise NotApplicable("the two declare other inputs")
    pairs = share_weights(trial, drivers[0].modules, drivers[1].modules, lambda each: Driver(each).modules)
    length, lengths = max(each.length for each in drivers), None
    if batch == "a padded item":
        if not all(each.takes_lengths for each in drivers):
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

    def observe(side: int, x: Tensor) -> dict[str, Tensor]:
        x = x.clone().requires_grad_()
        loss = drivers[side].call(x, target, lengths).total
        return {"the loss": loss.detach()} | gradients_at(loss, x, pairs, side)

    return side_by_side(observe, estimate)
