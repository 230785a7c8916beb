"""Broken batch samplers. Each changes one thing in a sound one."""

import random
from collections.abc import Iterator

from audioref_conformance.kinds.data.batch_sampler.contract import KIND

Batches = list[list[int]]


class Sound:
    def __init__(self, lengths: list[int], budget: int, world_size: int, rank: int, seed: int, shuffle: bool) -> None:
        self.lengths, self.budget, self.world_size, self.rank = lengths, budget, world_size, rank
        self.seed, self.shuffle = seed, shuffle
        self.epoch = self.start = self.position = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def shuffled(self, items: list) -> list:
        return random.Random(f"{self.seed}/{self.epoch}").sample(items, len(items)) if self.shuffle else items

    def by_length(self) -> list[int]:
        return sorted(self.shuffled(list(range(len(self.lengths)))), key=self.lengths.__getitem__)

    def is_full(self, batch: list[int], item: int) -> bool:
        return self.lengths[item] * (len(batch) + 1) > self.budget

    def packed(self) -> Batches:
        batches: Batches = []
        for item in self.by_length():
            if not batches or self.is_full(batches[-1], item):
                batches.append([])
            batches[-1].append(item)
        return batches

    def padded(self, batches: Batches) -> Batches:
        return batches + (batches * self.world_size)[: -len(batches) % self.world_size]

    def share(self) -> Batches:
        return self.padded(self.shuffled(self.packed()))[self.rank :: self.world_size]

    def __iter__(self) -> Iterator[list[int]]:
        self.position, self.start = self.start, 0
        for batch in self.share()[self.position :]:
            self.position += 1
            yield batch

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch, self.start = state["epoch"], state["position"]


@KIND.fault("fewer_items_than_ranks")
class PadsByIndex(Sound):
    """Pads with as many of the first batches as are missing, though there may not be that many."""

    def padded(self, batches: Batches) -> Batches:
        return batches + [batches[place] for place in range(-len(batches) % self.world_size)]


@KIND.fault("disjoint", "covers")
class GlobalShuffle(Sound):
    """Shuffles with the global RNG, so that the ranks' batches overlap."""

    def shuffled(self, items: list) -> list:
        return random.sample(items, len(items)) if self.shuffle else items


@KIND.fault("disjoint")
class SeedsFromHash(Sound):
    """Mixes its seed with the `hash` of a string, which is another on each rank."""

    def shuffled(self, items: list) -> list:
        return (
            random.Random(hash(("train", self.seed, self.epoch))).sample(items, len(items)) if self.shuffle else items
        )


@KIND.fault("covers")
class LosesLastBatch(Sound):
    """Never flushes the last batch, which holds the longest items."""

    def packed(self) -> Batches:
        return super().packed()[:-1]


@KIND.fault("equal_steps")
class Unpadded(Sound):
    """Deals the batches out to the ranks without padding."""

    def padded(self, batches: Batches) -> Batches:
        return batches


@KIND.fault("within_budget")
class ChecksAfterAdding(Sound):
    """Closes a batch only once it is over the budget."""

    def is_full(self, batch: list[int], item: int) -> bool:
        return self.lengths[batch[-1]] * len(batch) > self.budget


@KIND.fault("any_lengths")
class DividesByEmptyBucket(Sound):
    """Divides by the size of a length bucket that is empty."""

    def packed(self) -> Batches:
        buckets = [[length for length in self.lengths if low < length <= low + 500] for low in (0, 500)]
        self.mean_lengths = [sum(bucket) / len(bucket) for bucket in buckets]
        return super().packed()


@KIND.fault("resumes")
class StateWithoutEpoch(Sound):
    """Leaves the epoch out of its state."""

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.start = state["position"]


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


@KIND.fault("reshuffles")
class FixedOrderWhenSharded(Sound):
    """Follows the epoch on one process, but on several keeps the first order so that the ranks agree."""

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch if self.world_size == 1 else 0


@KIND.fault("reshards")
class ShardsBeforeShuffling(Sound):
    """Deals its sorted batches out to the ranks, and shuffles only each rank's own."""

    def share(self) -> Batches:
        return self.shuffled(self.padded(self.packed())[self.rank :: self.world_size])


@KIND.fault("ranks_differ", repeats=True)
class DrawsAlikeOnAllRanks(Sound):
    """Draws batches with replacement from one seed, whatever its rank."""

    def share(self) -> Batches:
        return random.Random(f"{self.seed}/{self.epoch}").choices(self.packed(), k=len(super().share()))


@KIND.fault("resumes_under_workers")
class IterUsesUpThePosition(Sound):
    """Clears the loaded position in `__iter__` itself, and not when the first batch is asked for."""

    def __iter__(self) -> Iterator[list[int]]:
        self.position, self.start = self.start, 0
        return map(self.counted, self.share()[self.position :])

    def counted(self, batch: list[int]) -> list[int]:
        self.position += 1
        return batch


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

    def packed(self) -> Batches:
        return super().packed()[self.offset * self.world_size :]
