"""Compares two modules for ``audioref diff --against``: their real frames, their lengths and their gradients."""

from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.models.padded_module.contract import KIND
from audioref_conformance.kinds.models.padded_module.driver import Driver
from audioref_conformance.kinds.models.padded_module.traits import PaddedModuleTrial
from audioref_conformance.kinds.same_weights import gradients_at, other_trial, share_weights, side_by_side
from audioref_conformance.laws.rounding import gaussian


@KIND.baseline(tolerance=0, takes_against=True, pinned=[{"padded": False}, {"padded": True}])
def _beside_another(trial: PaddedModuleTrial, padded: bool) -> tuple[Any, Any]:
    drivers = ours, theirs = Driver(trial), Driver(other_trial(trial))
    pairs = share_weights(trial, ours.modules, theirs.modules, lambda each: Driver(each).modules)
    unit = max(ours.unit, theirs.unit)
    lengths = [2 * unit, unit if trial.traits.length else unit + 1] if padded else [unit]
    items = [theirs.item(seed, length) for seed, length in enumerate(lengths)]
    # Where a subject gives no lengths, an item has the frames that it has alone.
    frames = [theirs.own_frames(item).shape[-1] if padded else None for item in items]

    def observe(side: int, x: Tensor) -> dict[str, Tensor]:
        x = x.clone().requires_grad_(x.is_floating_point())
        output = drivers[side].run(x, lengths, graph=True)
        rows = [output.real(row)[..., : None if output.lengths else count] for row, count in enumerate(frames)]
        objective = torch.stack([(row * gaussian(0, *row.shape)).sum() for row in rows]).sum()
        values = {f"row {number} (time last)": row.detach() for number, row in enumerate(rows)}
        return values | gradients_at(objective, x, pairs, side)

    return side_by_side(observe, theirs.batch(items))
