"""Builds a shape layer, calls it, and validates its output."""

from torch import Tensor

from audioref_conformance.kinds.models.shape_layer.inputs import Shape
from audioref_conformance.kinds.models.shape_layer.traits import ShapeLayerTrial
from audioref_conformance.kinds.toolkit import AdapterError, brief


def shaped(trial: ShapeLayerTrial, shape: Shape, x: Tensor) -> Tensor:
    """What a new layer for ``shape`` makes of ``x``."""
    layer = trial.call(shape)
    if not callable(layer):
        raise AdapterError(f"the adapter returned {brief(layer)}, which can't be called")
    output = trial.enter(layer, x)
    if not isinstance(output, Tensor):
        raise AdapterError(f"the layer returned {brief(output)}, not a tensor")
    return output
