"""The contract of a shape layer."""

import torch

from audioref_conformance.kinds.models.shape_layer.driver import shaped
from audioref_conformance.kinds.models.shape_layer.traits import ShapeLayerTraits, ShapeLayerTrial
from audioref_conformance.kinds.toolkit import Kind, template_beside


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
    template=template_beside(__file__),
)
