"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import Crop2D, Flatten, Reshape  # Import your own instead.


# `shape` is the shape that each item of the batch should get. Return a function from tensor to tensor.
@ac.shape_layer(operation="reshape")
def my_reshape(shape: tuple[int, ...]) -> Any:
    return Reshape(*shape)


@ac.shape_layer(operation="flatten")
def my_flatten(shape: tuple[int, ...]) -> Any:
    return Flatten()


# For a crop, `shape` is (height, width) and the input is (B, C, H, W).
@ac.shape_layer(operation="crop")
def my_crop(shape: tuple[int, ...]) -> Any:
    return Crop2D(*shape)
