"""Batches of similar length under a budget of padded frames."""

import warnings
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
import torch

from audioref._arguments import check_choice, check_int
from audioref._seeding import seeded_generator
from audioref.sampling.base import ResumableSampler

__all__ = ["BucketBatchSampler"]

# Items within this share of one another's length may swap places, so that batches regroup each epoch.
_JITTER = 0.1


class BucketBatchSampler(ResumableSampler[list[int]]):
    """Lists of indices for ``DataLoader(batch_sampler=...)``, as many on each rank.

    Batches are regrouped each epoch, so their number can change a little with ``set_epoch``.

    Args:
        lengths: Each item's length, in frames.
        max_frames: The most that a batch's size times its longest item may be.
        num_replicas: The number of ranks; by default the process group's, else 1.
        rank: This process's rank; by default the process group's, else 0.
        shuffle: False gives the batches from shortest to longest.
        seed: The same on every rank.
        tail: Where the ranks don't divide the batches, ``pad`` repeats some and ``drop`` leaves some out.
    """

    def __init__(
        self,
        lengths: Iterable[int],
        max_frames: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        tail: Literal["pad", "drop"] = "pad",
    ) -> None:
        super().__init__(num_replicas, rank, shuffle, seed)
        self.max_frames = check_int("max_frames", max_frames, minimum=1)
        self.tail = check_choice("tail", tail, ("pad", "drop"))
        self.lengths = _checked_lengths(lengths, self.max_frames)
        self._checksum = zlib.crc32(np.array(self.lengths, dtype="<i8").tobytes())
        self._planned: dict[tuple[int, int], list[list[int]]] = {}

    def __len__(self) -> int:
        return len(self._share(self.seed, self.epoch))

    def _items_from(self, position: int) -> Iterator[list[int]]:
        return map(list, self._share(self.seed, self.epoch)[position:])

    def _length_of(self, seed: int, epoch: int, rank: int) -> int:
        return len(self._share(seed, epoch))

    def _settings(self) -> dict[str, Any]:
        own = {"size": len(self.lengths), "lengths_crc32": self._checksum, "max_frames": self.max_frames}
        return {**super()._settings(), **own, "tail": self.tail}

    def _share(self, seed: int, epoch: int) -> list[list[int]]:
        if (seed, epoch) not in self._planned:
            batches = self._all_batches(seeded_generator(seed, epoch))
            share = _even_out(batches, self.num_replicas, self.tail)[self.rank :: self.num_replicas]
            if not share:
                message = f"tail='drop' leaves no batch: {len(batches)} for {self.num_replicas} ranks"
                warnings.warn(message, stacklevel=2)
            self._planned = {(seed, epoch): share}
        return self._planned[seed, epoch]

    def _all_batches(self, generator: torch.Generator) -> list[list[int]]:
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
        if self.shuffle:
            return [batches[i] for i in torch.randperm(len(batches), generator=generator, device="cpu").tolist()]
        return batches


def _even_out(batches: list[list[int]], world_size: int, tail: str) -> list[list[int]]:
    """``batches`` cut (``drop``) or repeated from the start (``pad``) to a multiple of ``world_size``."""
    if tail == "drop":
        return batches[: len(batches) - len(batches) % world_size]
    return batches + [batches[i % len(batches)] for i in range(-len(batches) % world_size)]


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
