"""Inputs for a shape layer, and where each of their values should go."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance.kinds.models.shape_layer.traits import ShapeLayerTrial

Shape = tuple[int, ...]

LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "transposed": lambda x: x.mT.contiguous().mT,
    "batch axis innermost": lambda x: x.movedim(0, -1).contiguous().movedim(-1, 0),
    "channels last": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1),
    "every second element": lambda x: torch.stack([-x, x], dim=-1)[..., 1],
    "part of a wider tensor": lambda x: torch.cat([-x, x], dim=-1)[..., x.shape[-1] :],
}


def numbered(size: Shape, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """A tensor whose values count its elements from 0, in row-major order."""
    return torch.arange(math.prod(size), device=device).reshape(size).to(dtype)


def sources(trial: ShapeLayerTrial, size: Shape, shape: Shape) -> np.ndarray:
    """For each element of the right output, the number of the input element that it holds."""
    numbers = np.arange(math.prod(size)).reshape(size)
    return (
        numbers[:, :, : shape[0], : shape[1]] if trial.traits.operation == "crop" else numbers.reshape(size[0], *shape)
    )


def drawn(**more: Any) -> Callable[[ShapeLayerTrial], dict[str, Any]]:
    """Strategies for ``case``: the input's size, and the adapter's argument."""
    return lambda trial: {"case": _cases(trial.traits.operation), **more}


def pinned(*more: dict[str, Any]) -> Callable[[ShapeLayerTrial], list[dict[str, Any]]]:
    """Unequal sides, a batch of one, axes of size one, and a crop that takes everything."""
    cases: dict[str, list[tuple[Shape, Shape]]] = {
        "flatten": [((2, 3, 4, 5), (60,)), ((1, 3, 1, 2), (6,)), ((3, 1, 1, 1), (1,))],
        "reshape": [((2, 3, 4, 5), (5, 12)), ((1, 3, 1, 2), (1, 6)), ((3, 6), (3, 1, 2))],
        "crop": [((2, 3, 6, 7), (2, 3)), ((1, 1, 4, 5), (4, 5)), ((2, 1, 3, 3), (1, 3))],
    }
    return lambda trial: [{"case": case, **inputs} for case in cases[trial.traits.operation] for inputs in more or [{}]]


@st.composite
def _cases(draw: st.DrawFn, operation: str) -> tuple[Shape, Shape]:
    side = st.integers(1, 5)
    size = tuple(draw(st.lists(side, min_size=4 if operation == "crop" else 2, max_size=4)))
    if operation == "crop":
        return size, (draw(st.integers(1, size[2])), draw(st.integers(1, size[3])))
    if operation == "flatten":
        return size, (math.prod(size[1:]),)
    factors = draw(st.permutations(size[1:]))
    merged = draw(st.integers(0, len(factors)))
    return size, (math.prod(factors[:merged]), *factors[merged:])
