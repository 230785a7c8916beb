"""Joining the outputs of replicas."""

import numbers
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from audioref._arguments import check_choice, check_int
from audioref.parallel._devices import DeviceLike, check_device, suits_cuda_primitives
from audioref.parallel._nested import children, rebuild


def gather(
    outputs: Sequence[Any],
    output_device: DeviceLike | None = None,
    *,
    reduce: Literal["mean"] | None = None,
    chunk_sizes: Sequence[int] | None = None,
    pad_value: float | None = None,
) -> Any:
    """Join one output from each of R replicas along axis 0, differentiably.

    Args:
        outputs: Tensors, or mappings, lists, tuples and dataclasses of them, alike in structure. Anything else inside
            must be equal in every replica, and appears once.
        output_device: Where the result goes. Default: where replica 0 left each tensor.
        reduce: 0-d tensors become a vector (R,), or with ``"mean"`` their 0-d mean, weighted by ``chunk_sizes``.
        chunk_sizes: The rows that each replica was given. ``reduce="mean"`` needs them.
        pad_value: Pads the end of each later axis to the longest. Without it, unequal trailing shapes are an error.
    """
    check_options(reduce, pad_value)
    if not isinstance(outputs, list | tuple):
        raise TypeError(f"outputs must be a list with one entry for each replica, got {reprlib.repr(outputs)}")
    if not outputs:
        raise ValueError(f"outputs must hold the output of at least one replica, got {outputs!r}")
    device = None if output_device is None else check_device("output_device", output_device)
    weights = _weights(chunk_sizes, len(outputs)) if reduce == "mean" else None
    return _Joiner(device, weights, pad_value).join(outputs, "output")


def check_options(reduce: object, pad_value: object) -> None:
    check_choice("reduce", reduce, (None, "mean"))
    # Not check_float: -inf is the usual padding for logits.
    if pad_value is not None and not isinstance(pad_value, numbers.Real):
        raise TypeError(f"pad_value must be a number, got {pad_value!r}")


def _weights(chunk_sizes: Sequence[int] | None, count: int) -> list[float]:
    if chunk_sizes is None or len(chunk_sizes) != count:
        raise ValueError(f"reduce='mean' needs chunk_sizes for each of the {count} outputs, got {chunk_sizes!r}")
    sizes = [check_int(f"chunk_sizes[{position}]", size, minimum=0) for position, size in enumerate(chunk_sizes)]
    return [size / sum(sizes) if any(sizes) else 1 / count for size in sizes]


@dataclass
class _Joiner:
    device: torch.device | None
    weights: list[float] | None
    pad_value: float | None

    def join(self, values: Sequence[Any], path: str) -> Any:
        if all(isinstance(value, torch.Tensor) for value in values):
            return self._join_tensors(values, path)
        _require_same(path, "types", [type(value).__name__ for value in values], TypeError)
        items = [item for item in map(children, values) if item is not None]
        if not items:
            if not all(_equal(value, values[0]) for value in values[1:]):
                found = _by_replica([reprlib.repr(value) for value in values])
                raise TypeError(f"{path} is not a tensor, so it must be equal in every replica, but {found}")
            return values[0]
        _require_same(path, "keys", [sorted(item, key=repr) for item in items])
        return rebuild(values[0], {key: self.join([i[key] for i in items], f"{path}[{key!r}]") for key in items[0]})

    def _join_tensors(self, tensors: Sequence[torch.Tensor], path: str) -> torch.Tensor:
        _require_same(path, "dtypes", [tensor.dtype for tensor in tensors])
        shapes = [tuple(tensor.shape) for tensor in tensors]
        if len({len(shape) for shape in shapes}) > 1:
            raise ValueError(f"{path} has different numbers of axes: {_by_replica(shapes)}")
        device = self.device or tensors[0].device
        if not shapes[0]:
            if self.weights is None:
                return _concatenate([tensor.reshape(1) for tensor in tensors], device)
            # The mean of an empty chunk is NaN, which a weight of 0 would not remove.
            terms = [tensor.to(device) * weight for tensor, weight in zip(tensors, self.weights, strict=True) if weight]
            return torch.stack(terms).sum()
        if len({shape[1:] for shape in shapes}) > 1:
            if self.pad_value is None:
                raise ValueError(f"{path} differs after axis 0: {_by_replica(shapes)}. Pass pad_value to pad them")
            longest = [max(lengths) for lengths in zip(*shapes, strict=True)][1:]
            tensors = [_pad(tensor, longest, self.pad_value, path) for tensor in tensors]
        return _concatenate(tensors, device)


def _concatenate(tensors: Sequence[torch.Tensor], device: torch.device) -> torch.Tensor:
    if len(tensors) == 1:
        return tensors[0].to(device)
    if suits_cuda_primitives(tensors[0], [device, *(tensor.device for tensor in tensors)]):
        return torch.nn.parallel.gather(tensors, device)
    return torch.cat([tensor.to(device) for tensor in tensors])


def _pad(tensor: torch.Tensor, trailing_shape: Sequence[int], value: float, path: str) -> torch.Tensor:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        low, high = (
            (0, 1) if tensor.dtype == torch.bool else (torch.iinfo(tensor.dtype).min, torch.iinfo(tensor.dtype).max)
        )
        if not low <= value <= high or value != int(value):
            raise ValueError(f"pad_value={value!r} does not fit {path}, which is {tensor.dtype}")
    missing = [wanted - length for wanted, length in zip(trailing_shape, tensor.shape[1:], strict=True)]
    return torch.nn.functional.pad(tensor, [side for end in reversed(missing) for side in (0, end)], value=value)


def _equal(first: Any, second: Any) -> bool:
    # Equal arrays from two chunks are still different rows.
    return first is second or (not isinstance(first, np.ndarray) and bool(first == second))


def _require_same(path: str, what: str, values: Sequence[object], error: type[Exception] = ValueError) -> None:
    if any(value != values[0] for value in values):
        raise error(f"{path} has different {what}: {_by_replica(values)}")


def _by_replica(values: Sequence[object]) -> str:
    return ", ".join(f"replica {number} gave {value}" for number, value in enumerate(values))
