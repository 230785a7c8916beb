"""From a dataset and a rank to a loader that is ready to train with."""

import sys
from collections.abc import Callable, Sized
from typing import Any, Literal

import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset

from audioref._arguments import check_choice, check_float, check_int
from audioref.collation import collate, collate_skip_none
from audioref.loading.resumable import DEFAULT_SEED, ResumableLoader
from audioref.sampling.bucket import BucketBatchSampler
from audioref.sampling.sharded import ShardedSampler


def build_dataloader(
    dataset: Any = None,
    rank: int | None = None,
    world_size: int = 1,
    batch_size: int = 32,
    num_workers: int = 0,
    prefetch_factor: int | None = 16,
    *,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    shuffle: bool = True,
    seed: int = DEFAULT_SEED,
    drop_last: bool = True,
    tail: Literal["pad", "drop", "exact"] | None = None,
    batch_sampler: BucketBatchSampler | None = None,
    pin_memory: bool | None = None,
    persistent_workers: bool = False,
    multiprocessing_context: Any = None,
    worker_init_fn: Callable[[int], None] | None = None,
    timeout: float = 0,
) -> ResumableLoader:
    """A ``DataLoader`` over this rank's share of ``dataset``, with a new order each pass and exact resumption.

    Each batch, with every random draw made for it, follows from the seed, the epoch, the rank and its position.

    Args:
        dataset: Anything with a length and items by index; by default ``PseudoDataset()``.
        rank: This process's rank. By default 0, with a warning inside a process group.
        world_size: The number of ranks.
        batch_size: Items per batch on each rank.
        num_workers: Worker processes; 0 loads in this one.
        prefetch_factor: Batches that each worker makes ahead. It has no effect without workers.
        collate_fn: By default the dataset's ``collater``; ``collate_skip_none`` for clips; or else ``collate``.
        shuffle: False reads in order.
        seed: The same on every rank.
        drop_last: Leave out a last batch that isn't full.
        tail: As in ``ShardedSampler``. By default ``drop`` with ``drop_last``, and ``pad`` without.
        batch_sampler: Batches by length. It takes the place of ``batch_size``, ``shuffle``, ``drop_last`` and
            ``tail``, and must have this ``rank`` and ``world_size``.
        pin_memory: By default, where there is CUDA.
        persistent_workers: Keep the workers between passes. It has no effect without workers.
        multiprocessing_context: As in ``DataLoader``. It has no effect without workers.
        worker_init_fn: As in ``DataLoader``.
        timeout: Seconds to wait for a worker's batch; 0 waits for ever. It has no effect without workers.
    """
    world_size = check_int("world_size", world_size, minimum=1)
    lacks_rank = rank is None
    rank = 0 if rank is None else check_int("rank", rank, minimum=0)
    if rank >= world_size:
        raise ValueError(f"rank must be below world_size={world_size}, got {rank}")
    batch_size = check_int("batch_size", batch_size, minimum=1)
    seed = check_int("seed", seed)
    if collate_fn is not None and not callable(collate_fn):
        raise TypeError(f"collate_fn must be callable, got {collate_fn!r}")
    workers = {
        "num_workers": check_int("num_workers", num_workers, minimum=0),
        "prefetch_factor": None if prefetch_factor is None else check_int("prefetch_factor", prefetch_factor, 1),
        "persistent_workers": persistent_workers,
        "multiprocessing_context": multiprocessing_context,
        "worker_init_fn": worker_init_fn,
        "timeout": check_float("timeout", timeout, minimum=0),
    }
    dataset = _checked_dataset(dataset)

    batching: dict[str, Any]
    if batch_sampler is None:
        tail = ("drop" if drop_last else "pad") if tail is None else tail
        _check_every_rank_has_a_batch(len(dataset), world_size, batch_size, drop_last, tail)
        sampler = ShardedSampler(dataset, world_size, rank, shuffle, seed, tail)
        batching = {"sampler": sampler, "batch_size": batch_size, "drop_last": bool(drop_last)}
    else:
        _check_batch_sampler(batch_sampler, len(dataset), rank, world_size)
        batching = {"batch_sampler": batch_sampler}
    loader = ResumableLoader(
        dataset,
        seed=seed,
        collate_fn=_default_collater(dataset) if collate_fn is None else collate_fn,
        pin_memory=torch.cuda.is_available() if pin_memory is None else pin_memory,
        **batching,
        **(workers if num_workers else {}),
    )
    # The process group may start later, so the loader asks again at each pass.
    loader._lacks_rank = lacks_rank
    loader._warn_if_rank_is_needed()
    return loader


def _checked_dataset(dataset: Any) -> Any:
    if dataset is None:
        from audioref.datasets.mel import PseudoDataset

        return PseudoDataset()
    if isinstance(dataset, IterableDataset | str) or not (
        isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    ):
        raise TypeError(f"dataset must have a length and give items by index, got {dataset!r}")
    return dataset


def _check_every_rank_has_a_batch(size: int, world_size: int, batch_size: int, drop_last: bool, tail: str) -> None:
    """Judged by the rank with the fewest items, so that all ranks raise together and none is left waiting."""
    check_choice("tail", tail, ("pad", "drop", "exact"))
    fewest = -(-size // world_size) if tail == "pad" else size // world_size
    if fewest < (batch_size if drop_last else 1):
        raise ValueError(
            f"a rank would get no batch: {size} items over world_size={world_size} leave it {fewest}, "
            f"with batch_size={batch_size} and drop_last={drop_last}"
        )


def _check_batch_sampler(sampler: BucketBatchSampler, size: int, rank: int, world_size: int) -> None:
    if not isinstance(sampler, BucketBatchSampler):
        raise TypeError(f"batch_sampler must be a BucketBatchSampler, got {sampler!r}")
    if (sampler.rank, sampler.num_replicas) != (rank, world_size):
        raise ValueError(
            f"batch_sampler is for rank {sampler.rank} of {sampler.num_replicas}, "
            f"but the loader has rank={rank}, world_size={world_size}"
        )
    if len(sampler.lengths) != size:
        raise ValueError(f"batch_sampler has {len(sampler.lengths)} lengths, but the dataset has {size} items")
    if len(sampler) == 0:
        raise ValueError(f"a rank would get no batch: batch_sampler makes fewer than world_size={world_size}")


def _default_collater(dataset: Any) -> Callable[[list[Any]], Any]:
    if callable(getattr(dataset, "collater", None)):
        return dataset.collater
    if isinstance(dataset, Subset):
        return _default_collater(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        return _default_collater(dataset.datasets[0])
    # There can be no ClipDataset unless its module is loaded, and loading it would need soundfile.
    clips = sys.modules.get("audioref.datasets.clips")
    return collate_skip_none if clips and isinstance(dataset, clips.ClipDataset) else collate
