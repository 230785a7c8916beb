"""The contract of a shape layer."""

from typing import Protocol

import torch
from torch import Tensor

from audioref_conformance.kinds.toolkit import REQUIRED, AdapterError, Kind, Trait, Trial, brief


class ShapeLayer(Protocol):
    def __call__(self, x: Tensor, /) -> Tensor:
        """With the adapter's ``shape``: ``flatten`` takes (B, ...) to (B, shape[0]), ``reshape`` takes (B, ...) to
        (B, *shape), and ``crop`` takes (B, C, H, W) to its top left corner (B, C, *shape).
        """


def _smoke(trial: Trial) -> None:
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
    returns="a function from a batch to one whose items have that shape; for a crop, shape is (height, width)",
    smoke=_smoke,
    traits={"operation": Trait(REQUIRED, "What the layer does.", choices=("flatten", "reshape", "crop"))},
)
