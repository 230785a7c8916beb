"""Builds a shape layer, calls it, and validates its output."""

from torch import Tensor

from audioref_conformance.kinds.model_calls import new_function
from audioref_conformance.kinds.models.shape_layer.inputs import Shape
from audioref_conformance.kinds.models.shape_layer.traits import ShapeLayerTrial
from audioref_conformance.kinds.toolkit import AdapterError, brief


def shaped(trial: ShapeLayerTrial, shape: Shape, x: Tensor) -> Tensor:
    """What a new layer for ``shape`` makes of ``x``."""
    output = trial.enter(new_function(trial, shape), x)
    if not isinstance(output, Tensor):
        raise AdapterError(f"the layer returned {brief(output)}, not a tensor")
    return output
