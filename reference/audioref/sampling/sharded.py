"""One epoch of indices, split over the ranks."""

from collections.abc import Iterator, Sized
from typing import Any, Literal

import torch

from audioref._arguments import check_choice
from audioref._seeding import seeded_generator
from audioref.sampling.base import ResumableSampler, dataset_size
from audioref.sampling.ranks import Share

__all__ = ["ShardedSampler"]


class ShardedSampler(ResumableSampler[int]):
    """Each item once an epoch, in an order that ``set_epoch`` changes.

    Args:
        dataset: Anything with a length.
        num_replicas: The number of ranks; by default the process group's when reading begins, else 1.
        rank: This process's rank; by default the process group's when reading begins, else 0.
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
        self.tail: str = check_choice("tail", tail, ("pad", "drop", "exact"))

    def _length_of(self, seed: int, epoch: int, share: Share) -> int:
        steps, left_over = divmod(self.size, share.world_size)
        takes_one_more = {"pad": left_over > 0, "drop": False, "exact": share.rank < left_over}
        return steps + takes_one_more[self.tail]

    def _items_from(self, seed: int, share: Share, position: int) -> Iterator[int]:
        if self.shuffle:
            order = torch.randperm(self.size, generator=seeded_generator(seed, self.epoch), device="cpu")
        else:
            order = torch.arange(self.size, device="cpu")
        # Rank r takes places r, r+W, r+2W… of the order. Padding goes round to its start again.
        length = self._length_of(seed, self.epoch, share)
        items = order[share.rank :: share.world_size].tolist()[:length]
        if len(items) < length:
            items.append(int(order[(share.rank + len(items) * share.world_size) % self.size]))
        return iter(items[position:])

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "size": self.size, "tail": self.tail}
