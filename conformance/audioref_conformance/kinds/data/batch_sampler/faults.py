"""Broken batch samplers. Each changes one thing in a sound one."""

import random
from collections.abc import Iterator
from typing import Any

from audioref_conformance.kinds.data.batch_sampler.contract import KIND
from audioref_conformance.kinds.data.sampling.faults import PlainSampler, add_faults

Batches = list[list[int]]


class Sound(PlainSampler):
    def __init__(self, lengths: list[int], budget: int, world_size: int, rank: int, seed: int, shuffle: bool) -> None:
        self.lengths, self.budget, self.world_size, self.rank = lengths, budget, world_size, rank
        self.seed, self.shuffle = seed, shuffle

    def by_length(self) -> list[int]:
        return sorted(self.shuffled(list(range(len(self.lengths)))), key=self.lengths.__getitem__)

    def is_full(self, batch: list[int], item: int) -> bool:
        return self.lengths[item] * (len(batch) + 1) > self.budget

    def steps(self) -> Batches:
        batches: Batches = []
        for item in self.by_length():
            if not batches or self.is_full(batches[-1], item):
                batches.append([])
            batches[-1].append(item)
        return batches


add_faults(KIND, Sound)


@KIND.fault("fewer_items_than_ranks")
class PadsByIndex(Sound):
    """Pads with as many of the first batches as are missing, though there may not be that many."""

    def evened(self, order: Batches) -> Batches:
        return order + [order[place] for place in range(-len(order) % self.world_size)]


@KIND.fault("disjoint")
class SeedsFromHash(Sound):
    """Mixes its seed with the `hash` of a string, which is another on each rank."""

    def rng(self) -> Any:
        return random.Random(hash(("train", self.seed, self.epoch)))


@KIND.fault("covers")
class LosesLastBatch(Sound):
    """Never flushes the last batch, which holds the longest items."""

    def steps(self) -> Batches:
        return super().steps()[:-1]


@KIND.fault("within_budget")
class ChecksAfterAdding(Sound):
    """Closes a batch only once it is over the budget."""

    def is_full(self, batch: list[int], item: int) -> bool:
        return self.lengths[batch[-1]] * len(batch) > self.budget


@KIND.fault("any_lengths")
class DividesByEmptyBucket(Sound):
    """Divides by the size of a length bucket that is empty."""

    def steps(self) -> Batches:
        buckets = [[length for length in self.lengths if low < length <= low + 500] for low in (0, 500)]
        self.mean_lengths = [sum(bucket) / len(bucket) for bucket in buckets]
        return super().steps()


@KIND.fault("regroups")
class FixedBatches(Sound):
    """Packs its batches once, and shuffles only their order."""

    def by_length(self) -> list[int]:
        return sorted(range(len(self.lengths)), key=self.lengths.__getitem__)


@KIND.fault("covers")
class UsesUpItsBatches(Sound):
    """Packs its batches once and pops them as it goes, so that the second epoch is empty."""

    left: Batches | None = None

    def __iter__(self) -> Iterator[list[int]]:
        if self.left is None:
            self.left = list(super().__iter__())
        while self.left:
            yield self.left.pop()


@KIND.fault("resumes_by_offset", "offset_holds_once")
class SkipsBeforeShuffling(Sound):
    """Cuts `offset` batches off its sorted list, in every epoch, and shuffles the rest."""

    def __init__(
        self,
        lengths: list[int],
        budget: int,
        world_size: int,
        rank: int,
        seed: int,
        shuffle: bool,
        epoch: int = 0,
        offset: int = 0,
    ) -> None:
        super().__init__(lengths, budget, world_size, rank, seed, shuffle)
        self.epoch, self.offset = epoch, offset

    def steps(self) -> Batches:
        return super().steps()[self.offset * self.world_size :]
