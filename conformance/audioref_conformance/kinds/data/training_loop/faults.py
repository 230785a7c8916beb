"""Broken loaders, over any indexed dataset whose items draw from the global generators."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, get_worker_info

from audioref_conformance.kinds.data.dealing.faults import add_faults
from audioref_conformance.kinds.data.training_loop.plain import PlainLoader

Build = TypeVar("Build", bound=Callable[..., Any])


class Fault(NamedTuple):
    """A pipeline takes longer to check, so only as many are ``in_pipelines`` as its requirements need."""

    build: Callable[..., Any]
    catches: tuple[str, ...]
    traits: dict[str, Any]
    in_pipelines: bool


FAULTS: list[Fault] = []


def _fault(*catches: str, in_pipelines: bool = False, **traits: Any) -> Callable[[Build], Build]:
    def declare(build: Build) -> Build:
        FAULTS.append(Fault(build, catches, traits, in_pipelines))
        return build

    return declare


def torch_loader(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int, **options: Any) -> Any:
    sampler: DistributedSampler[int] = DistributedSampler(dataset, world_size, rank)
    return DataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers, **options)


add_faults(functools.partial(_fault, in_pipelines=True), PlainLoader)


@_fault("covers")
class ShardedTwice(PlainLoader):
    """Shards what is already one rank's shard."""

    def share(self) -> list[int]:
        return self.evened(super().share())[self.rank :: self.world_size]


@_fault("reshuffles", calls_set_epoch=False, in_pipelines=True)
def set_epoch_never_called(*arguments: Any) -> Any:
    """Relies on `set_epoch`, which the training loop never calls."""
    return torch_loader(*arguments)


@_fault("rejects_empty", in_pipelines=True)
def no_batch_and_no_word(*arguments: Any) -> Any:
    """With `drop_last`, silently gives no batch from a small dataset."""
    return torch_loader(*arguments, drop_last=True)


@_fault("workers_keep_order")
def prefetch_factor_without_workers(*arguments: Any) -> Any:
    """Passes `prefetch_factor` also with no workers, which raises."""
    return torch_loader(*arguments, prefetch_factor=16)


class _Stream(IterableDataset[Any]):
    def __init__(self, dataset: Any, indices: range) -> None:
        self.dataset, self.indices = dataset, indices

    def __iter__(self) -> Iterator[Any]:
        return (self.dataset[index] for index in self.indices)


@_fault("workers_agree", "disjoint", shuffles=False, tail="exact", in_pipelines=True)
def each_worker_streams_everything(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    """Shards an iterable dataset over ranks but not over workers."""
    return DataLoader(_Stream(dataset, range(rank, len(dataset), world_size)), batch_size, num_workers=num_workers)


def _same_numpy_seed(worker: int) -> None:
    np.random.seed(torch.initial_seed() % 2**32 - worker)


def _seed_by_worker_id(worker: int) -> None:
    random.seed(worker)


@_fault("distinct_workers", in_pipelines=True)
def workers_repeat_draws(*arguments: Any) -> Any:
    """Gives NumPy the same seed in every worker."""
    return torch_loader(*arguments, worker_init_fn=_same_numpy_seed)


@_fault("distinct_epochs", in_pipelines=True)
def epochs_repeat_draws(*arguments: Any) -> Any:
    """Seeds each worker with its id, and so alike in every epoch."""
    return torch_loader(*arguments, worker_init_fn=_seed_by_worker_id)


@_fault("distinct_ranks", in_pipelines=True)
def ranks_repeat_draws(*arguments: Any) -> Any:
    """Seeds its workers from a generator that is the same on every rank."""
    return torch_loader(*arguments, generator=torch.Generator().manual_seed(0))


@_fault("distinct_epochs", in_pipelines=True)
class SeededByIndexAlone(PlainLoader):
    """Seeds each item with its index, so that it gets the same augmentation in every epoch."""

    def seed_for(self, index: int) -> int:
        return index


class _SeededByPlace(PlainLoader):
    def place(self, index: int) -> tuple[int, int]:
        """The item's batch, and its row in that."""
        return divmod(self.share().index(index), self.batch_size)


@_fault("distinct_rows")
class SeededByBatch(_SeededByPlace):
    """Seeds each item with the number of its batch."""

    def seed_for(self, index: int) -> int:
        return (self.epoch * len(self.items) + self.place(index)[0]) * self.world_size + self.rank


@_fault("draws_ignore_place")
class SeededByRow(_SeededByPlace):
    """Seeds each item with its place in the batch."""

    def seed_for(self, index: int) -> int:
        return self.place(index)[1]


@_fault("spawns", in_pipelines=True)
def lambda_as_collater(*arguments: Any) -> Any:
    """Has a lambda as its collater."""
    return torch_loader(*arguments, collate_fn=lambda items: torch.utils.data.default_collate(items))


_SETTINGS = {"subset": 8}


@_fault("spawns")
class SettingsInAGlobal(PlainLoader):
    """Reads a global that the script fills in at its start, and that a spawned worker finds at its default."""

    def order(self) -> list[int]:
        _SETTINGS["subset"] = len(self.items)
        return super().order()

    def __getitem__(self, index: int) -> Any:
        return super().__getitem__(index % _SETTINGS["subset"])


@_fault("resumes")
class CountsPrefetchedBatches(PlainLoader):
    """Saves the batches that workers have begun, and not those consumed."""

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position and self.position + 2 * self.num_workers}


@_fault("resumes")
class DrawsNotRestored(PlainLoader):
    """Restores the order, but leaves random draws to generators that aren't restored."""

    def seed_for(self, index: int) -> None:
        return None


@_fault("resumes")
class SavesAllRanksBatches(PlainLoader):
    """Saves the batches of all ranks, and loads that count as its own."""

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position * self.world_size}


@_fault("ordered", shuffles=False, in_pipelines=True)
def shuffles_by_default(*arguments: Any) -> Any:
    """Is meant to read in order, but leaves `DistributedSampler` its default, which shuffles."""
    return torch_loader(*arguments)


class _ShuffledShards(PlainLoader):
    """Sound: it reads shards of 4 items in a new order in each epoch, and shuffles each two together."""

    def shard_order(self, shards: list[range]) -> list[range]:
        return random.Random(self.epoch).sample(shards, len(shards))

    def order(self) -> list[int]:
        size, rng = len(self.items), random.Random(self.epoch)
        stream = list(itertools.chain(*self.shard_order([range(size)[at : at + 4] for at in range(0, size, 4)])))
        buffers = (stream[at : at + 8] for at in range(0, size, 8))
        return [index for buffer in buffers for index in rng.sample(buffer, len(buffer))]


@_fault("decorrelates", in_pipelines=True)
class FrozenShardOrder(_ShuffledShards):
    """Shuffles its shards with the same seed in every epoch, which its shuffle buffer hides."""

    def shard_order(self, shards: list[range]) -> list[range]:
        return random.Random(0).sample(shards, len(shards))


@_fault("mixes", in_pipelines=True)
class ShardsInOrder(_ShuffledShards):
    """Has a shuffle buffer, but never shuffles its shards."""

    def shard_order(self, shards: list[range]) -> list[range]:
        return shards


@_fault("workers_keep_order", in_pipelines=True)
def seed_counts_workers(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    """Mixes the number of workers into the seed of its shuffle."""
    sampler: DistributedSampler[int] = DistributedSampler(dataset, world_size, rank, seed=100 * num_workers)
    return DataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers)


class _StreamOfWorkers(IterableDataset[Any]):
    """Sound: every worker of every rank takes its own stride of one shuffle."""

    def __init__(self, dataset: Any, rank: int, world_size: int) -> None:
        self.dataset, self.rank, self.world_size, self.epoch = dataset, rank, world_size, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def place(self, worker: int, workers: int) -> int:
        return self.rank * workers + worker

    def __iter__(self) -> Iterator[Any]:
        info, size = get_worker_info(), len(self.dataset)
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        order = random.Random(self.epoch).sample(range(size), size)
        return (self.dataset[index] for index in order[self.place(worker, workers) :: self.world_size * workers])


class _AddsRankAndWorker(_StreamOfWorkers):
    def place(self, worker: int, workers: int) -> int:
        return self.rank + worker


@_fault("disjoint", "covers", tail="exact")
def ranks_and_workers_collide(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    """Finds its stride from `rank + worker`, which goes wrong only with several of both."""
    return DataLoader(_AddsRankAndWorker(dataset, rank, world_size), batch_size, num_workers=num_workers)


@_fault("reshuffles", tail="exact")
def persistent_workers_keep_the_epoch(dataset: Any, rank: int, world_size: int, batch_size: int, workers: int) -> Any:
    """Sets the epoch on its own copy of a stream, which persistent workers never see."""
    stream = _StreamOfWorkers(dataset, rank, world_size)
    return DataLoader(stream, batch_size, num_workers=workers, persistent_workers=workers > 0)
