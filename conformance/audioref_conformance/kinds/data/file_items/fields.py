"""Reaches into items and batches of any make: tuples, dicts, objects, and nests of them."""

import numbers
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from audioref_conformance.kinds.toolkit import AdapterError, brief

Field = str | int | tuple[str | int, ...] | Callable[[Any], Any]
_DEEPEST = 4
_MOST_LISTED = 24
_MOST_CHILDREN = 64
# Only a time axis is this long.
_LONG_AXIS = 256


def pick(holder: Any, field: Field, trait: str) -> Any:
    """The value at ``field``. A key on a list of items, as in a batch that isn't collated, picks from each."""
    if callable(field):
        return field(holder)
    value = holder
    try:
        for key in field if isinstance(field, tuple) else (field,):
            value = _child(value, key)
    except (LookupError, AttributeError, TypeError):
        raise AdapterError(f"{trait}={field!r} leads nowhere. The fields are: {list_fields(holder)}") from None
    return value


def _child(value: Any, key: str | int) -> Any:
    if isinstance(key, int) or isinstance(value, Mapping):
        return value[key]
    if hasattr(value, key):
        return getattr(value, key)
    if isinstance(value, list | tuple):
        return [_child(each, key) for each in value]
    return value[key]


def leaves(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Each array, text and number in ``value`` with its path. A list of texts or waves comes whole, then in parts."""
    children = _children(value) if len(path) < _DEEPEST else {}
    if not children or _is_column(value):
        yield path, value
    for key, child in list(children.items())[:_MOST_CHILDREN]:
        yield from leaves(child, (*path, key))


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, torch.Tensor | np.ndarray | str | bytes | os.PathLike | numbers.Number) or _is_numbers(value):
        return {}
    if isinstance(value, Mapping):
        return {key: child for key, child in value.items() if isinstance(key, str | int)}
    if isinstance(value, list | tuple):
        if value and all(isinstance(each, dict) and each.keys() == value[0].keys() for each in value):
            return {key: [each[key] for each in value] for key in value[0] if isinstance(key, str)}
        return dict(enumerate(value))
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return {name: getattr(value, name) for name in names if hasattr(value, name) and not name.startswith("__")}


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and len(value) > _MOST_CHILDREN and isinstance(value[0], numbers.Number)


def _is_column(value: Any) -> bool:
    """Whether ``value`` may hold one entry for each row of a batch."""
    if not isinstance(value, list | tuple):
        return False
    return len({(type(each), getattr(each, "ndim", None)) for each in value}) == 1


def list_fields(holder: Any) -> str:
    found = [f"{show(path)}: {_summary(value)}" for path, value in leaves(holder)]
    return "; ".join(found[:_MOST_LISTED]) + ("; …" if len(found) > _MOST_LISTED else "")


def show(field: Field) -> str:
    """As it is written in the decorator."""
    return repr(field[0] if isinstance(field, tuple) and len(field) == 1 else field)


def _summary(value: Any) -> str:
    if isinstance(value, torch.Tensor | np.ndarray):
        return f"{str(value.dtype).removeprefix('torch.')} {tuple(value.shape)}"
    if isinstance(value, list | tuple):
        return f"{type(value).__name__} of {len(value)}"
    return brief(value)


def as_array(value: Any) -> np.ndarray | None:
    """Real numbers as a float32 copy; None for anything else."""
    if isinstance(value, torch.Tensor):
        return None if value.is_complex() else value.detach().float().cpu().numpy().copy()
    if isinstance(value, np.ndarray | numbers.Real) or _is_numbers(value):
        array = np.asarray(value)
        return array.astype(np.float32) if array.dtype.kind in "biuf" else None
    if isinstance(value, list) and value and all(map(_is_numbers, value)) and len(set(map(len, value))) == 1:
        return np.array(value, np.float32)
    return None


def as_wave(value: Any) -> np.ndarray | None:
    """One channel (n,) of audio in any layout: time is the longest axis."""
    array = as_array(value)
    if array is None or array.ndim == 0:
        return None
    if array.size == 0:
        return array.ravel()
    channels = np.moveaxis(array, int(np.argmax(array.shape)), -1).reshape(-1, max(array.shape))
    return np.ascontiguousarray(channels[0])


def split_rows(value: Any) -> list[Any]:
    """A batch's field as one value for each row."""
    if isinstance(value, torch.Tensor | np.ndarray) and value.ndim:
        if value.ndim > 1 and value.shape[0] > max(_LONG_AXIS, *value.shape[1:]):
            return list(value.swapaxes(0, 1))
        return [value] if value.ndim == 1 and len(value) > _LONG_AXIS else list(value)
    return list(value) if isinstance(value, list | tuple) else [value]
