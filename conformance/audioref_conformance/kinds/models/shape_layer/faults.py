"""Broken shape layers, each with the requirements that must catch it."""

from collections.abc import Callable

from torch import Tensor

from audioref_conformance.kinds.models.shape_layer.contract import KIND
from audioref_conformance.kinds.models.shape_layer.inputs import Shape

Layer = Callable[[Tensor], Tensor]


@KIND.fault("values", operation="flatten")
def squeezes_a_batch_of_one(shape: Shape) -> Layer:
    """Calls squeeze() without an axis."""
    return lambda x: x.flatten(1).squeeze()


@KIND.fault("values", operation="crop")
def height_and_width_swapped(shape: Shape) -> Layer:
    """Takes the shape as (width, height)."""
    return lambda x: x[:, :, : shape[1], : shape[0]]


@KIND.fault("values", operation="crop")
def crops_by_a_negative_end(shape: Shape) -> Layer:
    """Ends its slice at −excess, which is empty when there is no excess."""
    return lambda x: x[:, :, : shape[0] - x.shape[2], : shape[1] - x.shape[3]]


@KIND.fault("values", operation="reshape")
def casts_to_float32(shape: Shape) -> Layer:
    """Changes the dtype."""
    return lambda x: x.float().reshape(len(x), *shape)


@KIND.fault("gradients", operation="reshape")
def reshapes_the_data_attribute(shape: Shape) -> Layer:
    """Cuts the graph with `.data`."""
    return lambda x: x.data.reshape(len(x), *shape)


@KIND.fault("any_layout", operation="flatten")
def views(shape: Shape) -> Layer:
    """Uses view(), which needs contiguous memory."""
    return lambda x: x.view(len(x), -1)


@KIND.fault("any_layout", operation="flatten")
def follows_the_storage(shape: Shape) -> Layer:
    """Reads values in the order of memory."""
    return lambda x: x.as_strided((len(x), shape[0]), (shape[0], 1))


@KIND.fault("rejects_misfit", operation="crop")
def slices_past_the_edge(shape: Shape) -> Layer:
    """Gives less than was asked for when the input is too small."""
    return lambda x: x[:, :, : shape[0], : shape[1]]


@KIND.fault("rejects_misfit", operation="reshape")
def infers_the_batch_size(shape: Shape) -> Layer:
    """Puts −1 on the batch axis, which absorbs any mistake in the shape."""
    return lambda x: x.reshape(-1, *shape)
