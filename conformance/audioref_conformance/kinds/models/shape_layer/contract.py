"""The contract of a shape layer."""

from pathlib import Path

import torch
from torch import Tensor

from audioref_conformance.kinds.models.shape_layer.traits import ShapeLayerTraits, ShapeLayerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, brief


def _smoke(trial: ShapeLayerTrial) -> None:
    layer = trial.call({"flatten": (12,), "reshape": (4, 3), "crop": (2, 2)}[trial.traits.operation])
    if not callable(layer):
        raise AdapterError(f"the adapter returned {brief(layer)}, which can't be called")
    output = layer(torch.zeros(2, 2, 2, 3, device=trial.device))
    if not isinstance(output, Tensor):
        raise AdapterError(f"the layer returned {brief(output)}, not a tensor")


KIND = Kind(
    name="shape_layer",
    summary="Flattens, reshapes or crops each item of a batch.",
    arguments=("shape",),
    returns="a function from a batch to one whose items have that shape; a crop keeps the top left (height, width)",
    smoke=_smoke,
    traits=ShapeLayerTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)
