"""Compares two modules for ``audioref diff --against``: their real frames, their lengths and their gradients."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.models.padded_module.contract import KIND
from audioref_conformance.kinds.models.padded_module.driver import Driver, driver_of
from audioref_conformance.kinds.models.padded_module.traits import PaddedModuleTrial
from audioref_conformance.kinds.same_weights import Model, compare_models, gradients_at
from audioref_conformance.laws.rounding import gaussian


@KIND.baseline(tolerance=0, takes_against=True, pinned=[{"padded": False}, {"padded": True}])
def _beside_another(trial: PaddedModuleTrial, padded: bool) -> tuple[Any, Any]:
    x, lengths, frames = trial.on_other(_batch, driver_of(trial).unit, bool(trial.traits.length), padded)
    return compare_models(trial, partial(_model, lengths=lengths, frames=frames), x)


def _batch(trial: PaddedModuleTrial, least: int, only_multiples: bool, padded: bool) -> tuple[Tensor, list[int], Any]:
    """A batch whose items are at least so long, their lengths, and the frames that each has alone if it is padded."""
    driver = Driver(trial)
    unit = max(least, driver.unit)
    lengths = [2 * unit, unit if only_multiples else unit + 1] if padded else [unit]
    items = [driver.item(seed, length) for seed, length in enumerate(lengths)]
    return driver.batch(items), lengths, [driver.own_frames(item).shape[-1] if padded else None for item in items]


def _model(trial: PaddedModuleTrial, lengths: list[int], frames: list[int | None]) -> Model:
    driver = Driver(trial)

    def observe(x: Tensor) -> dict[str, Tensor]:
        x = x.clone().requires_grad_(x.is_floating_point())
        output = driver.run(x, lengths, graph=True)
        # Where a subject gives no lengths, an item has the frames that it has alone.
        rows = [output.real(row)[..., : None if output.lengths else count] for row, count in enumerate(frames)]
        objective = torch.stack([(row * gaussian(0, *row.shape)).sum() for row in rows]).sum()
        values = {f"row {number} (time last)": row.detach() for number, row in enumerate(rows)}
        return values | gradients_at(objective, x, dict(driver.modules.named_parameters()))

    return Model(driver.modules, observe)
