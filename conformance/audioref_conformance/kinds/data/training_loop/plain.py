"""A correct loader in a few lines, which the faults each change in one place."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from audioref_conformance.kinds.data.dealing.faults import PlainDealer


class PlainLoader(PlainDealer, Dataset[Any]):
    """Seeds the global generators for each item, and counts its own epochs. It is its own DataLoader's dataset."""

    def __init__(self, dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> None:
        self.items, self.rank, self.world_size = dataset, rank, world_size
        self.batch_size, self.num_workers = batch_size, num_workers
        if len(dataset) < world_size * batch_size:
            raise ValueError("too few items")

    def steps(self) -> list[int]:
        return list(range(len(self.items)))

    def evened(self, order: list[int]) -> list[int]:
        return order[: len(order) - len(order) % self.world_size]

    def seed_for(self, index: int) -> int | None:
        return self.epoch * len(self.items) + index

    def __getitem__(self, index: int) -> Any:
        if (seed := self.seed_for(index)) is not None:
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
        return self.items[index]

    def rest(self, position: int) -> Iterator[Any]:
        left = self.share()[position * self.batch_size :]
        yield from DataLoader(self, self.batch_size, sampler=left, num_workers=self.num_workers, drop_last=True)
        self.epoch, self.position = self.epoch + 1, 0
