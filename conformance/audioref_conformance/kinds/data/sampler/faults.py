"""Broken samplers. Each changes one thing in a sound one."""

import functools
import itertools
import random
from collections.abc import Iterator
from typing import Any

import torch

from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampling.faults import PlainSampler, add_faults


class Sound(PlainSampler):
    def __init__(self, size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> None:
        self.size, self.world_size, self.rank, self.seed, self.shuffle = size, world_size, rank, seed, shuffle
        self.check_rank()

    def check_rank(self) -> None:
        if self.rank >= self.world_size:
            raise ValueError("rank")

    def steps(self) -> list[int]:
        return list(range(self.size))

    def __len__(self) -> int:
        return -(-self.size // self.world_size)


add_faults(KIND, Sound)


@KIND.fault("fewer_items_than_ranks")
class PadsWithItsOwnFirstItem(Sound):
    """Pads each rank's share with that share's first item, which a rank without items lacks."""

    def share(self) -> list[int]:
        own = self.order()[self.rank :: self.world_size]
        return own + [own[0]] * (len(self) - len(own))


@KIND.fault("in_range")
class PadsPastTheEnd(Sound):
    """Pads by counting on past the last item."""

    def evened(self, order: list[int]) -> list[int]:
        return order + list(range(self.size, len(self) * self.world_size))


@KIND.fault("disjoint", "covers", "ignores_global_rng")
class ShufflesWithTorch(Sound):
    """Shuffles with torch's global RNG, so that shards overlap."""

    def order(self) -> list[int]:
        return torch.randperm(self.size).tolist() if self.shuffle else super().order()


@KIND.fault("disjoint", "covers")
class SeedsEachRank(Sound):
    """Adds the rank to the seed."""

    def rng(self) -> Any:
        return random.Random(f"{self.seed + self.rank}/{self.epoch}")


@KIND.fault("length")
class LengthRoundedDown(Sound):
    """Pads its share, but rounds its length down."""

    def __len__(self) -> int:
        return self.size // self.world_size


@KIND.fault("equal_steps")
class PadsOnce(Sound):
    """Pads with one slice of the order, which is too short when the ranks outnumber the items."""

    def evened(self, order: list[int]) -> list[int]:
        return order + order[: -self.size % self.world_size]


@KIND.fault("deterministic")
class Unseeded(Sound):
    """Seeds its generator from the operating system."""

    def rng(self) -> Any:
        return random.SystemRandom()


@KIND.fault("deterministic")
class SeedsFromHash(Sound):
    """Mixes its seed with the `hash` of a string, which is another on each rank."""

    def rng(self) -> Any:
        return random.Random(hash(("train", self.seed, self.epoch)))


@KIND.fault("ordered")
class AlwaysShuffles(Sound):
    """Ignores `shuffle=False`."""

    def order(self) -> list[int]:
        return self.rng().sample(range(self.size), self.size)


@KIND.fault("reshuffles")
class IgnoresEpoch(Sound):
    """Ignores `set_epoch`."""

    def rng(self) -> Any:
        return random.Random(self.seed)


@KIND.fault("unbiased")
class NeverStaysInPlace(Sound):
    """Has an off-by-one in Fisher–Yates, so that no item keeps its place."""

    def order(self) -> list[int]:
        order, rng = list(range(self.size)), self.rng()
        for i in range(self.size - 1, 0, -1) if self.shuffle else ():
            j = rng.randrange(i)
            order[i], order[j] = order[j], order[i]
        return order


@KIND.fault("unbiased", tail="drop")
class DropsBeforeShuffling(Sound):
    """Drops the tail before shuffling, so that the last items are never trained on."""

    def __init__(self, size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> None:
        super().__init__(size - size % world_size, world_size, rank, seed, shuffle)


@KIND.fault("resumes")
class SkipsInEveryEpoch(Sound):
    """Keeps skipping to the loaded position in later epochs."""

    def rest(self, position: int) -> list[int]:
        self.start = position
        return self.share()[position:]


@KIND.fault("seed_matters")
class IgnoresSeed(Sound):
    """Seeds its generator with the epoch alone."""

    def rng(self) -> Any:
        return random.Random(self.epoch)


@KIND.fault("seed_epoch_distinct")
class SeedPlusEpoch(Sound):
    """Seeds its generator with `seed + epoch`."""

    def rng(self) -> Any:
        return random.Random(self.seed + self.epoch)


@KIND.fault("rejects_bad_rank")
class AcceptsAnyRank(Sound):
    """Doesn't check the rank."""

    def check_rank(self) -> None:
        pass


@KIND.fault("endless", "lazy", tail="endless")
def thousand_passes(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> list[int]:
    """Builds 1,000 passes as a list, and then ends."""
    generator = torch.Generator().manual_seed(seed)
    passes = [torch.randperm(size, generator=generator) if shuffle else torch.arange(size) for _ in range(1000)]
    return torch.cat(passes)[rank::world_size].tolist()


@KIND.fault("reshuffles", tail="endless")
def cycles_one_shuffle(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Iterator[int]:
    """Repeats its first shuffle with `itertools.cycle`."""
    order = Sound(size, 1, 0, seed, shuffle).order()
    return itertools.islice(itertools.cycle(order), rank, None, world_size)


@KIND.fault("resumes", tail="endless")
class ResumesInTheFirstPass(Sound):
    """Saves its position within the pass, but not which pass it is in."""

    def share(self) -> list[int]:
        passes = (random.Random(f"{self.seed}/{self.epoch}/{n}").sample(range(self.size), self.size) for n in range(9))
        stream = [index for order in passes for index in (order if self.shuffle else sorted(order))]
        return stream[self.rank :: self.world_size]

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position % len(self)}


class ShufflesOneList(Sound):
    """Sound by itself: it shuffles the same list again in each epoch."""

    @functools.cached_property
    def items(self) -> list[int]:
        return list(range(self.size))

    def order(self) -> list[int]:
        if self.shuffle:
            self.rng().shuffle(self.items)
        return self.items


@KIND.fault("disjoint", "length")
class KeepsItsPadding(ShufflesOneList):
    """Pads its own list in place, so that each epoch is longer than the last."""

    def evened(self, order: list[int]) -> list[int]:
        order += (order * self.world_size)[: -self.size % self.world_size]
        return order


@KIND.fault("unbiased", tail="drop")
class DropsForGood(ShufflesOneList):
    """Cuts the tail off its own list, so that what the first epoch drops never comes back."""

    def __len__(self) -> int:
        return self.size // self.world_size

    def evened(self, order: list[int]) -> list[int]:
        del order[len(self) * self.world_size :]
        return order


def _passes(size: int, seed: int, shuffle: bool) -> Iterator[list[int]]:
    rng = random.Random(seed)
    return (rng.sample(range(size), size) if shuffle else list(range(size)) for _ in itertools.count())


@KIND.fault("disjoint", tail="endless")
def offsets_collide(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Iterator[int]:
    """Carries its offset into the next pass only if it was cut short, so that two ranks come to share one."""
    offset = rank
    for order in _passes(size, seed, shuffle):
        yield from order[offset::world_size]
        offset = max(0, offset - size % world_size)


@KIND.fault("unbiased", tail="endless")
def streams_a_cut_dataset(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Iterator[int]:
    """Cuts the dataset to a multiple of the ranks once, so that its last items are never trained on."""
    stream = itertools.chain.from_iterable(_passes(size - size % world_size or size, seed, shuffle))
    return itertools.islice(stream, rank, None, world_size)


@KIND.fault("decorrelates")
class FrozenBlocks(Sound):
    """Shuffles within blocks in each epoch, but deals the items into the blocks once."""

    def order(self) -> list[int]:
        if not self.shuffle:
            return super().order()
        dealt, rng = random.Random(self.seed).sample(range(self.size), self.size), self.rng()
        blocks = (dealt[start : start + 16] for start in range(0, self.size, 16))
        return [index for block in blocks for index in rng.sample(block, len(block))]


def _at_offset(sampler: Sound, epoch: int, offset: int) -> Sound:
    sampler.load_state_dict({"epoch": epoch, "position": offset})
    return sampler


@KIND.fault("resumes_by_offset")
def offset_counts_all_ranks(
    size: int, world_size: int, rank: int, seed: int, shuffle: bool, epoch: int = 0, offset: int = 0
) -> Sound:
    """Takes one rank's count for that of all ranks, and so skips too little."""
    return _at_offset(Sound(size, world_size, rank, seed, shuffle), epoch, offset // world_size)


@KIND.fault("offset_holds_once")
def offset_is_never_cleared(
    size: int, world_size: int, rank: int, seed: int, shuffle: bool, epoch: int = 0, offset: int = 0
) -> Sound:
    """Skips to its offset in every epoch."""
    return _at_offset(SkipsInEveryEpoch(size, world_size, rank, seed, shuffle), epoch, offset)
