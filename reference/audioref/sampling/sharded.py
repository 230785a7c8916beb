"""One epoch of indices, split over the ranks."""

from collections.abc import Iterator, Sized
from typing import Any, Literal

import torch

from audioref._arguments import check_choice
from audioref._seeding import seeded_generator
from audioref.sampling.base import ResumableSampler, dataset_size, even_out

__all__ = ["ShardedSampler"]


class ShardedSampler(ResumableSampler[int]):
    """Each item once an epoch, in an order that ``set_epoch`` changes.

    Args:
        dataset: Anything with a length.
        num_replicas: The number of ranks; by default the process group's, else 1.
        rank: This process's rank; by default the process group's, else 0.
        shuffle: False gives 0…n−1.
        seed: The same on every rank.
        tail: What to do where the ranks don't divide the dataset. ``pad`` repeats items and ``drop`` leaves some
            out, so that all ranks take as many steps. ``exact`` does neither, for evaluation.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        tail: Literal["pad", "drop", "exact"] = "pad",
    ) -> None:
        super().__init__(num_replicas, rank, shuffle, seed)
        self.size = dataset_size(dataset)
        self.tail = check_choice("tail", tail, ("pad", "drop", "exact"))

    def __len__(self) -> int:
        steps, left_over = divmod(self.size, self.num_replicas)
        takes_one_more = {"pad": left_over > 0, "drop": False, "exact": self.rank < left_over}
        return steps + takes_one_more[self.tail]

    def _items_from(self, position: int) -> Iterator[int]:
        if self.shuffle:
            generator = seeded_generator(self.seed, self.epoch)
            order = torch.randperm(self.size, generator=generator, device="cpu").tolist()
        else:
            order = list(range(self.size))
        first = self.rank + position * self.num_replicas
        return iter(even_out(order, self.num_replicas, self.tail)[first :: self.num_replicas])

    def _is_complete(self, seed: int, epoch: int, position: int) -> bool:
        return position >= len(self)

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "size": self.size, "tail": self.tail}
