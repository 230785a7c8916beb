"""A correct loader in a few lines, which the faults each change in one place."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class PlainLoader(Dataset[Any]):
    """Seeds the global generators for each item, and counts its own epochs. It is its own DataLoader's dataset."""

    def __init__(self, dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> None:
        self.items, self.rank, self.world_size = dataset, rank, world_size
        self.batch_size, self.num_workers = batch_size, num_workers
        self.epoch = self.consumed = 0
        if len(dataset) < world_size * batch_size:
            raise ValueError("too few items")

    def order(self) -> list[int]:
        return random.Random(self.epoch).sample(range(len(self.items)), len(self.items))

    def share(self, order: list[int]) -> list[int]:
        return order[: len(order) - len(order) % self.world_size][self.rank :: self.world_size]

    def seed_for(self, index: int) -> int | None:
        return self.epoch * len(self.items) + index

    def __getitem__(self, index: int) -> Any:
        if (seed := self.seed_for(index)) is not None:
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
        return self.items[index]

    def __iter__(self) -> Iterator[Any]:
        left = self.share(self.order())[self.consumed * self.batch_size :]
        for batch in DataLoader(self, self.batch_size, sampler=left, num_workers=self.num_workers, drop_last=True):
            self.consumed += 1
            yield batch
        self.epoch, self.consumed = self.epoch + 1, 0

    def state_dict(self) -> tuple[int, int]:
        return self.epoch, self.consumed

    def load_state_dict(self, state: tuple[int, int]) -> None:
        self.epoch, self.consumed = state
