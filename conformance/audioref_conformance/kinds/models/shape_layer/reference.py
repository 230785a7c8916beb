"""The reference's shape layers as subjects, and as the baseline of ``audioref diff``."""

from torch import Tensor

from audioref import Crop2D, Flatten, Reshape
from audioref_conformance.kinds.models.shape_layer.contract import KIND
from audioref_conformance.kinds.models.shape_layer.driver import shaped
from audioref_conformance.kinds.models.shape_layer.inputs import Shape, drawn, numbered, pinned
from audioref_conformance.kinds.models.shape_layer.traits import ShapeLayerTrial


@KIND.reference(operation="flatten")
def flatten(shape: Shape) -> Flatten:
    return Flatten()


@KIND.reference(operation="reshape")
def reshape(shape: Shape) -> Reshape:
    return Reshape(*shape)


@KIND.reference(operation="crop")
def crop_2d(shape: Shape) -> Crop2D:
    return Crop2D(*shape)


@KIND.baseline(tolerance=0, given=drawn(), pinned=pinned(), cost=2)
def _beside_the_reference(trial: ShapeLayerTrial, case: tuple[Shape, Shape]) -> tuple[Tensor, Tensor]:
    size, shape = case
    reference = {"flatten": flatten, "reshape": reshape, "crop": crop_2d}[trial.traits.operation]
    return shaped(trial, shape, numbered(size, trial.device)), reference(shape)(numbered(size, trial.device))
