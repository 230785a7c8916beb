"""Taking apart and rebuilding the containers that inputs and outputs come in."""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch


def children(value: Any) -> dict[Any, Any] | None:
    """The items of a mapping, list, tuple or dataclass by key, or None for anything else."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def rebuild(template: Any, items: dict[Any, Any]) -> Any:
    """A container of ``template``'s type that holds ``items``."""
    if isinstance(template, defaultdict):
        return type(template)(template.default_factory, items)
    if isinstance(template, Mapping):
        return type(template)(items)  # type: ignore[call-arg]
    if isinstance(template, tuple) and hasattr(template, "_make"):
        return template._make(items.values())
    if isinstance(template, list | tuple):
        return type(template)(list(items.values()))
    rebuilt = copy.copy(template)
    for name, item in items.items():
        object.__setattr__(rebuilt, name, item)  # The dataclass may be frozen.
    return rebuilt


def find_tensors(value: Any, path: str) -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor inside ``value``, after a path such as ``inputs[0]['mel']`` for error messages."""
    if isinstance(value, torch.Tensor):
        yield path, value
    for key, item in (children(value) or {}).items():
        yield from find_tensors(item, f"{path}[{key!r}]")


def map_leaves(function: Callable[[Any], Any], value: Any, is_leaf: Callable[[Any], bool] = torch.is_tensor) -> Any:
    """``value`` with ``function`` applied to its leaves. A container without any is returned as it is."""
    if is_leaf(value):
        return function(value)
    items = children(value) or {}
    mapped = {key: map_leaves(function, item, is_leaf) for key, item in items.items()}
    return value if all(mapped[key] is item for key, item in items.items()) else rebuild(value, mapped)
