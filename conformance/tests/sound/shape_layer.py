"""Correct shape layers that are written quite differently from the reference."""

import torch
import torch.nn.functional as F

import audioref_conformance as ac


@ac.shape_layer(operation="flatten")
def torch_flatten(shape):
    return torch.nn.Flatten()


@ac.shape_layer(operation="reshape")
def torch_unflatten(shape):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Unflatten(1, shape))


@ac.shape_layer(operation="reshape")
def row_by_row(shape):
    return lambda x: torch.stack([row.contiguous().view(shape) for row in x])


@ac.shape_layer(operation="crop")
def narrow(shape):
    return lambda x: x.narrow(2, 0, shape[0]).narrow(3, 0, shape[1]).clone()


@ac.shape_layer(operation="crop")
def negative_padding(shape):
    return lambda x: F.pad(x, (0, shape[1] - x.shape[3], 0, shape[0] - x.shape[2]))
