"""Finds the layers round a codebook that an adapter has left out, by watching one call with forward hooks."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from audioref_conformance.kinds.codes.driver import BaseDriver
from audioref_conformance.kinds.codes.oracle import RELATIVE, agree, distances


@dataclass
class Layer:
    """One call of a submodule that changed its input, and didn't just rearrange it."""

    name: str
    given: Tensor
    returned: Tensor

    def __str__(self) -> str:
        return f"the submodule {self.name!r}"


def watched_call(subject: BaseDriver[Any], x: Tensor) -> tuple[Any, list[Layer]]:
    """A call in evaluation mode, and the calls of submodules within it, in the order in which they end."""
    layers: list[Layer] = []
    names = {child: name for name, child in subject.module.named_modules() if name}

    def record(child: nn.Module, args: tuple[Any, ...], returned: object) -> None:
        if args and all(isinstance(side, Tensor) and side.is_floating_point() for side in (args[0], returned)):
            given, made = (torch.as_tensor(side).detach().double().cpu() for side in (args[0], returned))
            if not torch.equal(given.flatten().sort().values, made.flatten().sort().values):
                layers.append(Layer(names[child], given, made))

    with subject.evaluating(), contextlib.ExitStack() as hooks:
        for child in names:
            if not isinstance(child, torch.jit.ScriptModule):  # Scripted modules take no hooks.
                hooks.enter_context(child.register_forward_hook(record))
        return subject.call(x), layers


def chooses(rows: Tensor, codebook: Tensor, indices: Tensor, share: float = 0.98) -> bool:
    """Whether searching ``rows`` (N, C) under either metric gives that ``share`` of ``indices``."""
    if rows.shape[1] != codebook.shape[1]:
        return False
    searches = [(rows, codebook), (F.normalize(rows, dim=1), F.normalize(codebook, dim=1))]
    return any((distances(*search).argmin(1) == indices).double().mean() >= share for search in searches)


def searched_layer(layers: list[Layer], codebook: Tensor, indices: Tensor) -> Layer | None:
    """The layer whose output was searched to give ``indices``. A code chooses itself, so lookups don't count."""
    found = [
        layer
        for layer in layers
        for rows in _as_rows(layer.returned, len(indices), codebook.shape[1])
        if chooses(rows, codebook, indices) and not agree(F.normalize(rows), F.normalize(codebook[indices]))
    ]
    # A container ends after its last layer, and returns the same.
    return next((layer for layer in reversed(found) if torch.equal(layer.returned, found[0].returned)), None)


def layer_given(layers: list[Layer], codes: Tensor) -> Layer | None:
    """The outermost layer that was given ``codes`` (N, C)."""
    found = (layer for layer in reversed(layers) for rows in _as_rows(layer.given, *codes.shape) if agree(rows, codes))
    return next(found, None)


def is_affine(values: Tensor, codes: Tensor) -> bool:
    """Whether ``values`` (N, D) are a linear layer's of ``codes`` (N, C). With few distinct codes, any would be."""
    inputs = F.pad(codes, (0, 1), value=1)
    fitted = inputs @ torch.linalg.pinv(inputs, rtol=RELATIVE) @ values
    return len(codes.unique(dim=0)) > inputs.shape[1] and bool(values.std(0).any()) and agree(fitted, values)


def _as_rows(tensor: Tensor, count: int, width: int) -> Iterator[Tensor]:
    """``tensor`` as (count, width), once for each axis along which its vectors may lie."""
    for axis, size in enumerate(tensor.shape):
        if size == width and tensor.numel() == count * width:
            yield tensor.movedim(axis, -1).reshape(count, width)
