"""Batches of similar length under a budget of padded frames."""

import copy
import itertools
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch.utils.data import BatchSampler, DistributedSampler

from audioref._arguments import check_choice, check_int
from audioref._seeding import seeded_generator
from audioref._state import check_saved_flag
from audioref.sampling.base import ResumableSampler
from audioref.sampling.ranks import Share

__all__ = ["BucketBatchSampler"]

# Items within this share of one another's length may swap places, so that batches regroup each epoch.
_JITTER = 0.1


class BucketBatchSampler(ResumableSampler[list[int]], BatchSampler):
    """Lists of indices for ``DataLoader(batch_sampler=...)``, as many on each rank.

    Batches are regrouped each epoch, so their number can change a little with ``set_epoch``. Under a trainer it
    stays that of epoch 0.

    Args:
        lengths: Each item's length, in frames.
        max_frames: The most that a batch's size times its longest item may be.
        num_replicas: The number of ranks; by default the process group's when reading begins, else 1.
        rank: This process's rank; by default the process group's when reading begins, else 0.
        shuffle: False gives the batches from shortest to longest.
        seed: The same on every rank.
        tail: Where the ranks don't divide the batches, ``pad`` repeats some and ``drop`` leaves some out.
        sampler: For Lightning, which passes a ``DistributedSampler`` to tell a sampler for one rank of the others.
    """

    _keeps_length = False

    def __init__(
        self,
        lengths: Iterable[int],
        max_frames: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        tail: Literal["pad", "drop"] = "pad",
        *,
        sampler: object = None,
    ) -> None:
        if isinstance(sampler, DistributedSampler) and num_replicas in (None, 1):
            num_replicas, rank = sampler.num_replicas, sampler.rank
        super().__init__(num_replicas, rank, shuffle, seed)
        self.max_frames = check_int("max_frames", max_frames, minimum=1)
        self.tail: str = check_choice("tail", tail, ("pad", "drop"))
        self.lengths = _checked_lengths(lengths, self.max_frames)
        self._checksum = zlib.crc32(np.array(self.lengths, dtype="<i8").tobytes())
        self._planned: dict[tuple[object, ...], list[list[int]]] = {}
        self.sampler = TrainersHandle(self)  # type: ignore[assignment]

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        if self._driver.counts_once:
            self._keeps_length = True

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), **self._grouping()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        as_saved = self._grouped_as(state)
        as_saved._checked_place(state)
        self._keeps_length = as_saved._keeps_length
        super().load_state_dict(state)

    def _grouping(self) -> dict[str, Any]:
        """What a state must hold, besides the settings, for its batches to be made again."""
        return {"keeps_length": True} if self._keeps_length else {}

    def _grouped_as(self, state: Mapping[str, Any]) -> "BucketBatchSampler":
        """A copy that makes the batches which ``state`` counts."""
        sampler = copy.copy(self)
        sampler._keeps_length = check_saved_flag(state, "keeps_length")
        return sampler

    def _items_from(self, seed: int, share: Share, position: int) -> Iterator[list[int]]:
        return map(list, self._plan(seed, self.epoch, share)[position:])

    def _length_of(self, seed: int, epoch: int, share: Share) -> int:
        return len(self._plan(seed, epoch, share))

    def _settings(self) -> dict[str, Any]:
        own = {"size": len(self.lengths), "lengths_crc32": self._checksum, "max_frames": self.max_frames}
        return {**super()._settings(), **own, "tail": self.tail}

    def _plan(self, seed: int, epoch: int, share: Share) -> list[list[int]]:
        """That share's batches in that epoch, in the order in which it takes them."""
        key = (seed, epoch, share.world_size, self.tail, self._keeps_length)
        if key not in self._planned:
            generator = seeded_generator(seed, epoch)
            grouped = self._grouped(generator)
            batches = self._ordered(grouped, generator, share.world_size)
            if self._keeps_length and epoch > 0:
                first_reordered = self._ordered(self._grouped(seeded_generator(seed, 0)), generator, share.world_size)
                if len(batches) != len(first_reordered):
                    batches = first_reordered
            if not batches:
                warnings.warn(f"tail='drop' leaves no batch: {len(grouped)} for {share.world_size} ranks", stacklevel=2)
            self._planned.clear()
            self._planned[key] = batches
        return self._planned[key][share.rank :: share.world_size]

    def _grouped(self, generator: torch.Generator) -> list[list[int]]:
        """The batches of all ranks, from shortest to longest."""
        keys = torch.tensor(self.lengths, dtype=torch.float64, device="cpu")
        if self.shuffle:
            keys *= 1 + _JITTER * torch.rand(len(keys), generator=generator, dtype=torch.float64, device="cpu")
        batches: list[list[int]] = [[]]
        longest = 0
        for index in keys.argsort(stable=True).tolist():
            longest = max(longest, self.lengths[index])
            if longest * (len(batches[-1]) + 1) > self.max_frames:
                batches.append([])
                longest = self.lengths[index]
            batches[-1].append(index)
        return batches

    def _ordered(self, batches: list[list[int]], generator: torch.Generator, world_size: int) -> list[list[int]]:
        """``batches`` shuffled, and cut (``drop``) or repeated (``pad``) to a multiple of ``world_size``."""
        if self.shuffle:
            batches = [batches[i] for i in torch.randperm(len(batches), generator=generator, device="cpu").tolist()]
        if self.tail == "drop":
            return batches[: len(batches) - len(batches) % world_size]
        repeats = -len(batches) % world_size if self.tail == "pad" else 0
        return batches + [batches[i % len(batches)] for i in range(repeats)]


class TrainersHandle(DistributedSampler[int]):
    """Stands at ``batch_sampler.sampler``, where Lightning and Accelerate set the epoch.

    Lightning counts the batches once: it would cut a longer epoch short, and skip validation after a shorter one. So
    from then on, an epoch that regroups into another number of batches takes those of epoch 0, in a new order.
    """

    def __init__(self, owner: BucketBatchSampler) -> None:
        self.owner = owner

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self.owner.num_replicas

    @property
    def rank(self) -> int:  # type: ignore[override]
        return self.owner.rank

    def set_epoch(self, epoch: int) -> None:
        self.owner.set_epoch(epoch)
        self.owner._keeps_length = True

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self._batches())

    def __len__(self) -> int:
        return sum(map(len, self._batches()))

    def _batches(self) -> list[list[int]]:
        return self.owner._plan(self.owner.seed, self.owner.epoch, self.owner._ranks.share())


def sampler_behind(batch_sampler: object) -> ResumableSampler[Any] | None:
    """The sampler of ours that ``batch_sampler`` is, or batches, or wraps for Lightning."""
    sampler = getattr(batch_sampler, "sampler", None)
    if isinstance(sampler, TrainersHandle):
        return sampler.owner
    return sampler if isinstance(sampler, ResumableSampler) else None


def _checked_lengths(lengths: Iterable[int], max_frames: int) -> list[int]:
    values = lengths.tolist() if isinstance(lengths, torch.Tensor | np.ndarray) else lengths
    if not isinstance(values, Iterable):
        raise TypeError(f"lengths must be a sequence of integers, got {lengths!r}")
    checked = [check_int(f"lengths[{index}]", length, minimum=0) for index, length in enumerate(values)]
    if not checked:
        raise ValueError("lengths must hold at least one item, got 0")
    if (longest := max(checked)) > max_frames:
        raise ValueError(f"lengths[{checked.index(longest)}] is {longest}, more than max_frames={max_frames}")
    return checked
