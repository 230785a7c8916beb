"""Layers that flatten, reshape or crop."""

from audioref_conformance.kinds.models.shape_layer import faults, reference, requirements
from audioref_conformance.kinds.models.shape_layer.contract import KIND as shape_layer

__all__ = ["faults", "reference", "requirements", "shape_layer"]
