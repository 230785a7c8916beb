"""The contract of a shape layer."""

from pathlib import Path

import torch

from audioref_conformance.kinds.models.shape_layer.driver import shaped
from audioref_conformance.kinds.models.shape_layer.traits import ShapeLayerTraits, ShapeLayerTrial
from audioref_conformance.kinds.toolkit import Kind


def _smoke(trial: ShapeLayerTrial) -> None:
    shape = {"flatten": (12,), "reshape": (4, 3), "crop": (2, 2)}[trial.traits.operation]
    shaped(trial, shape, torch.zeros(2, 2, 2, 3, device=trial.device))


KIND = Kind(
    name="shape_layer",
    summary="Flattens, reshapes or crops each item of a batch.",
    arguments=("shape",),
    returns="a function from a batch to one whose items have that shape; a crop keeps the top left (height, width)",
    smoke=_smoke,
    traits=ShapeLayerTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)
