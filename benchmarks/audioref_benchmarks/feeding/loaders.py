"""Builds a subject's loader: a pipeline's own, or a plain DataLoader over a dataset."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, default_collate

from audioref_conformance import Trial
from audioref_conformance.kinds.data.dataset.driver import is_indexed
from audioref_conformance.traces.loop import Layout, Script

_ONLY_WITH_WORKERS = ("num_workers", "persistent_workers", "prefetch_factor", "multiprocessing_context", "timeout")


class Loader(NamedTuple):
    """``epoch(number)`` starts an epoch. ``workers`` is how many it really has.

    Kept workers finish ``read_ahead`` batches of an epoch that was left early before they start on the next.
    """

    epoch: Callable[[int], Iterator[Any]]
    workers: int
    read_ahead: int = 0


def pipeline_loader(trial: Trial, paths: list[str], batch_size: int, asked: int) -> Loader:
    def build() -> Script:
        with contextlib.nullcontext() if asked else _without_workers():
            return Script(trial, paths.copy, Layout(1, asked), batch_size)

    script = build()
    unread = [script]

    def epoch(number: int) -> Iterator[Any]:
        if script.is_spent_by_one_epoch:
            return (unread.pop() if unread else build()).batches(number)
        return script.batches(number)

    workers = getattr(script.loader, "num_workers", asked)
    keeps_workers = getattr(script.loader, "persistent_workers", False)
    return Loader(epoch, workers, workers * (getattr(script.loader, "prefetch_factor", 0) or 2) if keeps_workers else 0)


@contextlib.contextmanager
def _without_workers() -> Iterator[None]:
    """Scripts fix options that DataLoader refuses without workers, but the profile needs all work in one process."""
    initialise = DataLoader.__init__

    def initialise_alone(loader: DataLoader, *args: Any, **options: Any) -> None:
        initialise(loader, *args, **{name: value for name, value in options.items() if name not in _ONLY_WITH_WORKERS})

    with mock.patch.object(DataLoader, "__init__", initialise_alone):
        yield


def dataset_loader(dataset: Any, batch_size: int, workers: int, collate: Callable[[list[Any]], Any]) -> Loader:
    source = dataset if is_indexed(dataset) or isinstance(dataset, IterableDataset) else _Stream(dataset)
    shuffle = True if is_indexed(dataset) and len(dataset) else None
    loader = DataLoader(source, batch_size, shuffle, num_workers=workers, collate_fn=collate)
    return Loader(lambda number: iter(loader), workers)


class _Stream(IterableDataset):
    def __init__(self, items: Any) -> None:
        self.items = items

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)


def pad_and_stack(items: list[Any]) -> Any:
    """As torch's default collater, but it pads arrays, leaves out None, and keeps what it can't stack as a list."""
    items = [item for item in items if item is not None]
    first = items[0] if items else None
    if any(type(item) is not type(first) for item in items):
        return items
    if isinstance(first, Mapping):
        return {key: pad_and_stack([item.get(key) for item in items]) for key in first}
    if isinstance(first, tuple | list) and len(first) < 16 and all(len(item) == len(first) for item in items):
        return [pad_and_stack(list(column)) for column in zip(*items, strict=True)]
    is_array = isinstance(first, Tensor) or (isinstance(first, np.ndarray) and first.dtype.kind in "biufc")
    if not is_array or len({item.ndim for item in items}) > 1:
        return items
    tensors = [item if isinstance(item, Tensor) else torch.from_numpy(item.copy()) for item in items]
    largest = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
    return default_collate([_padded(tensor, largest) for tensor in tensors])


def _padded(tensor: Tensor, shape: list[int]) -> Tensor:
    after = [size - own for size, own in zip(shape, tensor.shape, strict=True)]
    if not any(after):
        return tensor
    return torch.nn.functional.pad(tensor, [amount for each in reversed(after) for amount in (0, each)])
