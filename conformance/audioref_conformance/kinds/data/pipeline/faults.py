"""Broken pipelines."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

from audioref_conformance.kinds.data.data_path.plain import HOP, RATE, TRAITS, PlainDataset, log_spectrogram
from audioref_conformance.kinds.data.pipeline.contract import KIND


class _Crops(PlainDataset):
    def start(self, index: int, room: int) -> int:
        return random.randint(0, room)

    def frames(self, wave: np.ndarray, start: int) -> torch.Tensor:
        return torch.zeros(0)


def _loader(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int, **options: Any) -> Any:
    options = {"sampler": DistributedSampler(dataset, world_size, rank), **options}
    return DataLoader(dataset, batch_size, num_workers=num_workers, **options)


@KIND.fault("disjoint", **TRAITS)
def no_distributed_sampler(paths: list[str], *layout: int) -> Any:
    """Gives every rank all the files."""
    return _loader(_Crops(paths), *layout, sampler=None, shuffle=True)


@KIND.fault("covers", **TRAITS)
def sharded_twice(paths: list[str], rank: int, world_size: int, *sizes: int) -> Any:
    """Shards the files by rank, and then has a distributed sampler too."""
    return _loader(_Crops(paths[rank::world_size]), rank, world_size, *sizes)


@KIND.fault("equal_steps", **TRAITS)
def uneven_shares(paths: list[str], rank: int, world_size: int, *sizes: int) -> Any:
    """Gives the leftover files to the first ranks."""
    return _loader(_Crops(paths[rank::world_size]), 0, 1, *sizes, drop_last=True)


@KIND.fault("reshuffles", calls_set_epoch=False, **TRAITS)
def set_epoch_never_called(paths: list[str], *layout: int) -> Any:
    """Relies on `set_epoch`, which the training loop never calls."""
    return _loader(_Crops(paths), *layout)


@KIND.fault("ordered", shuffles=False, calls_set_epoch=False, **TRAITS)
def validation_is_shuffled(paths: list[str], *layout: int) -> Any:
    """Leaves DistributedSampler's `shuffle` at True."""
    return _loader(_Crops(paths), *layout)


class _Shards(IterableDataset[Any]):
    """Shards of four files, dealt to ranks and workers, through a small shuffle buffer."""

    def __init__(self, paths: list[str], rank: int, world_size: int) -> None:
        self.items, self.rank, self.world_size, self.epoch = _Crops(paths), rank, world_size, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def shards(self) -> list[range]:
        shards = [range(len(self.items))[first : first + 4] for first in range(0, len(self.items), 4)]
        return random.Random(self.shard_seed()).sample(shards, len(shards))[self.rank :: self.world_size]

    def shard_seed(self) -> int:
        return self.epoch

    def own(self, shards: list[range]) -> list[range]:
        worker = torch.utils.data.get_worker_info()
        return shards[worker.id :: worker.num_workers] if worker else shards

    def __iter__(self) -> Iterator[Any]:
        indices = [index for shard in self.own(self.shards()) for index in shard]
        places = sorted(range(len(indices)), key=lambda place: place + 24 * random.random())
        return (self.items[indices[place]] for place in places)


class _FrozenShards(_Shards):
    def shard_seed(self) -> int:
        return 0


class _CopiedShards(_Shards):
    def own(self, shards: list[range]) -> list[range]:
        return shards


@KIND.fault("decorrelates", tail="exact", **TRAITS)
def shard_order_frozen(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    """Shuffles its shards alike in every epoch, which the shuffle buffer hides."""
    return DataLoader(_FrozenShards(paths, rank, world_size), batch_size, num_workers=num_workers)


@KIND.fault("disjoint", tail="exact", **TRAITS)
def workers_copy_the_stream(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    """Deals shards to ranks, but not to workers."""
    return DataLoader(_CopiedShards(paths, rank, world_size), batch_size, num_workers=num_workers)


class _OwnGenerator(_Crops):
    def __init__(self, paths: list[str], seed: int) -> None:
        super().__init__(paths)
        self.rng = np.random.default_rng(seed)

    def start(self, index: int, room: int) -> int:
        return int(self.rng.integers(room + 1))


@KIND.fault("distinct_workers", "distinct_epochs", **TRAITS)
def generator_copied_into_workers(paths: list[str], rank: int, *layout: int) -> Any:
    """Crops with a generator of the dataset's own, which each worker copies anew in each epoch."""
    return _loader(_OwnGenerator(paths, rank), rank, *layout)


class _SeededByIndex(_Crops):
    def start(self, index: int, room: int) -> int:
        return random.Random(index).randint(0, room)


@KIND.fault("distinct_epochs", **TRAITS)
def seeded_by_index_alone(paths: list[str], *layout: int) -> Any:
    """Seeds each crop with the item's index."""
    return _loader(_SeededByIndex(paths), *layout)


class _Gains(_Crops):
    def resample(self, wave: np.ndarray, rate: int) -> np.ndarray:
        return super().resample(wave, rate) * np.random.uniform(0.2, 1)


def _seed_numpy_by_worker(worker: int) -> None:
    np.random.seed(worker)


@KIND.fault("distinct_ranks", **TRAITS)
def ranks_repeat_gains(paths: list[str], *layout: int) -> Any:
    """Seeds NumPy, which draws the gains, with the worker's id alone."""
    return _loader(_Gains(paths), *layout, worker_init_fn=_seed_numpy_by_worker)


class _Whole(PlainDataset):
    def __getitem__(self, index: int) -> dict[str, Any]:
        wave, rate = self.decode(index)
        return {"name": self.paths[index], "wave": torch.from_numpy(self.resample(wave, rate)), "in_file": len(wave)}


def _sort_only_the_waves(items: list[dict[str, Any]]) -> dict[str, Any]:
    waves = sorted((item["wave"] for item in items), key=len, reverse=True)
    return {"name": [item["name"] for item in items], "wave": pad_sequence(waves, batch_first=True)}


@KIND.fault("rows_paired", **TRAITS)
def names_left_unsorted(paths: list[str], *layout: int) -> Any:
    """Sorts a batch's waves by length, but not its names."""
    return _loader(_Whole(paths), *layout, collate_fn=_sort_only_the_waves)


def _pad(items: list[dict[str, Any]]) -> dict[str, Any]:
    waves = pad_sequence([item["wave"] for item in items], batch_first=True)
    lengths = {"in_file": [item["in_file"] for item in items], "padded": [len(wave) for wave in waves]}
    return {"name": [item["name"] for item in items], "wave": waves, **lengths}


@KIND.fault("lengths", lengths="padded", **TRAITS)
def lengths_after_padding(paths: list[str], *layout: int) -> Any:
    """Measures the rows once they are padded."""
    return _loader(_Whole(paths), *layout, collate_fn=_pad)


@KIND.fault("lengths", lengths="in_file", **TRAITS)
def lengths_before_resampling(paths: list[str], *layout: int) -> Any:
    """Takes the lengths from the files' headers."""
    return _loader(_Whole(paths), *layout, collate_fn=_pad)


def _pad_frames(items: list[dict[str, Any]]) -> tuple[torch.Tensor, list[int]]:
    frames = pad_sequence([log_spectrogram(item["wave"].numpy()).T for item in items], batch_first=True)
    return frames, [len(row) for row in frames]


@KIND.fault("lengths", sample_rate=RATE, seconds=5, features=0, hop_length=HOP, features_layout="TC", lengths=1)
def frames_counted_after_padding(paths: list[str], *layout: int) -> Any:
    """Gives no audio, and measures the frames once they are padded."""
    return _loader(_Whole(paths), *layout, collate_fn=_pad_frames)


@KIND.fault("resumes", **TRAITS)
class SecondResumeReplays:
    """Counts its batches from the last restart, and not from the epoch's beginning."""

    def __init__(self, paths: list[str], *layout: int) -> None:
        self.loader = _loader(_Crops(paths), *layout)
        self.sampler, self.skipped, self.count = self.loader.sampler, 0, 0

    def __iter__(self) -> Iterator[Any]:
        skipped, self.skipped, self.count = self.skipped, 0, 0
        for place, batch in enumerate(self.loader):
            if place >= skipped:
                self.count += 1
                yield batch

    def state_dict(self) -> int:
        return self.count

    def load_state_dict(self, state: int) -> None:
        self.skipped = state
