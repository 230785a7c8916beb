"""Batches whose randomness follows from their place in the run, whichever process makes them."""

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


class SeededBatches(Dataset[tuple[int, Any]]):
    """Maps an order to its position and its batch. Datasets and collaters that use the global RNGs are covered too."""

    def __init__(self, dataset: Any, collate_fn: Callable[[list[Any]], Any]) -> None:
        self.dataset = dataset
        self.collate_fn = collate_fn

    def __getitem__(self, order: BatchOrder) -> tuple[int, Any]:
        with nullcontext() if get_worker_info() else _global_rngs_restored(), _seeded(order.seed):
            read_many = getattr(self.dataset, "__getitems__", None)
            items = read_many(order.indices) if read_many else [self.dataset[index] for index in order.indices]
            return order.position, self.collate_fn(items)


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
