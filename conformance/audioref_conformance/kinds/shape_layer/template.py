"""A target for `audioref check`. Replace the layers with your own, and delete those that you don't have."""

import audioref_conformance as ac
from audioref import Crop2D, Flatten, Reshape


# `shape` is the shape that each item of the batch should get. Return a function from tensor to tensor.
@ac.shape_layer(operation="reshape")
def my_reshape(shape):
    return Reshape(*shape)


@ac.shape_layer(operation="flatten")
def my_flatten(shape):
    return Flatten()


# For a crop, `shape` is (height, width) and the input is (B, C, H, W).
@ac.shape_layer(operation="crop")
def my_crop(shape):
    return Crop2D(*shape)
