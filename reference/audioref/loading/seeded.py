"""Batches whose randomness follows from their place in the run, whichever process makes them."""

import functools
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, get_worker_info

from audioref._seeding import derive_seed
from audioref.collation._batch_seed import batch_seed


class BatchOrder(NamedTuple):
    """All that a worker needs to know to make one batch."""

    position: int
    seed: int
    indices: list[int]


class SeededDataset(Dataset[Any]):
    """Makes a dataset's batches from a seed. Datasets and collaters that use the global RNGs are covered too.

    Attributes are read from the dataset and set on it, since ``get_worker_info().dataset`` is this wrapper.
    """

    def __init__(self, dataset: Any, collate_fn: Callable[[list[Any]], Any]) -> None:
        vars(self).update(dataset=dataset, _collate_fn=collate_fn)

    def __getattr__(self, name: str) -> Any:
        if name == "dataset" or name.startswith("__"):  # asked for while it is pickled or unpickled
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.dataset, name, value)

    def __len__(self) -> int:
        return len(self.dataset)

    def _batch(self, seed: int, indices: list[int]) -> Any:
        in_worker = get_worker_info() is not None
        if in_worker:
            _keep_freed_memory()
        with nullcontext() if in_worker else _global_rngs_restored(), _seeded(seed):
            read_many = getattr(self.dataset, "__getitems__", None)
            return self._collate_fn(read_many(indices) if read_many else [self.dataset[index] for index in indices])


class SeededBatches(SeededDataset):
    """Maps an order to its position and its batch."""

    def __getitem__(self, order: BatchOrder) -> tuple[int, Any]:
        return order.position, self._batch(order.seed, order.indices)


def unchanged(made: Any) -> Any:
    """The collater of a DataLoader over a ``SeededDataset``, whose batches are collated already."""
    return made


@functools.cache
def _keep_freed_memory() -> None:
    """Spares a worker the page faults of getting its items' memory from the system again for each batch.

    glibc keeps twice as much free memory as the largest block that it has taken back, counting blocks under 32 MiB.
    """
    np.empty(31 * 2**20, np.uint8)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    # All three are Mersenne twisters: with one seed they would draw the same bits.
    random.seed(derive_seed(seed, "python"))
    np.random.seed(derive_seed(seed, "numpy") % 2**32)
    torch.default_generator.manual_seed(derive_seed(seed, "torch"))
    token = batch_seed.set(seed)
    try:
        yield
    finally:
        batch_seed.reset(token)


@contextmanager
def _global_rngs_restored() -> Iterator[None]:
    """Without workers the batch is made in the training process, whose own draws (dropout, say) must not change."""
    python_state, torch_state = random.getstate(), torch.get_rng_state()
    numpy_state: Any = np.random.get_state(legacy=False)
    if numpy_state["bit_generator"] == "MT19937":  # NumPy reads the key back word by word, much faster from a list
        numpy_state["state"]["key"] = numpy_state["state"]["key"].tolist()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)
