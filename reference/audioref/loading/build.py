"""From a dataset and a rank to a loader that is ready to train with."""

import sys
from collections.abc import Callable, Sized
from typing import Any, Literal

import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset

from audioref._arguments import check_float, check_int
from audioref.collation import collate, collate_skip_none
from audioref.loading.resumable import DEFAULT_SEED, ResumableLoader
from audioref.sampling.bucket import BucketBatchSampler
from audioref.sampling.ranks import Ranks
from audioref.sampling.sharded import ShardedSampler


def build_dataloader(
    dataset: Any = None,
    rank: int | None = None,
    world_size: int | None = None,
    batch_size: int = 32,
    num_workers: int = 0,
    prefetch_factor: int | None = 16,
    *,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    shuffle: bool = True,
    seed: int = DEFAULT_SEED,
    drop_last: bool | None = None,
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
        rank: This process's rank; by default the process group's when a pass begins, else 0.
        world_size: The number of ranks; by default the process group's when a pass begins, else 1.
        batch_size: Items per batch on each rank.
        num_workers: Worker processes; 0 loads in this one.
        prefetch_factor: Batches that each worker makes ahead. It has no effect without workers.
        collate_fn: By default the dataset's ``collater``; ``collate_skip_none`` for clips; or else ``collate``.
        shuffle: False reads in order.
        seed: The same on every rank.
        drop_last: Leave out a last batch that isn't full. By default only with ``shuffle``.
        tail: As in ``ShardedSampler``. By default ``drop`` with ``drop_last``, and ``pad`` without.
        batch_sampler: Batches by length. It takes the place of ``batch_size``, ``shuffle``, ``drop_last`` and
            ``tail``, and its ranks must not contradict ``rank`` and ``world_size``.
        pin_memory: By default, where there is CUDA.
        persistent_workers: Keep the workers between passes. It has no effect without workers.
        multiprocessing_context: As in ``DataLoader``. It has no effect without workers.
        worker_init_fn: As in ``DataLoader``.
        timeout: Seconds to wait for a worker's batch; 0 waits for ever. It has no effect without workers.
    """
    ranks = Ranks(world_size, rank, size_name="world_size")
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
        drop_last = bool(shuffle if drop_last is None else drop_last)
        tail = ("drop" if drop_last else "pad") if tail is None else tail
        sampler = ShardedSampler(dataset, shuffle=shuffle, seed=seed, tail=tail)
        sampler._ranks = ranks
        batching = {"sampler": sampler, "batch_size": batch_size, "drop_last": drop_last}
    else:
        _check_batch_sampler(batch_sampler, len(dataset))
        if (world_size, rank) != (None, None):
            _give_ranks(batch_sampler, ranks)
        batching = {"batch_sampler": batch_sampler}
    return ResumableLoader(
        dataset,
        seed=seed,
        collate_fn=_default_collater(dataset) if collate_fn is None else collate_fn,
        pin_memory=torch.cuda.is_available() if pin_memory is None else pin_memory,
        **batching,
        **(workers if num_workers else {}),
    )


def _checked_dataset(dataset: Any) -> Any:
    if dataset is None:
        from audioref.datasets.mel import PseudoDataset

        return PseudoDataset()
    if isinstance(dataset, IterableDataset | str) or not (
        isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    ):
        raise TypeError(f"dataset must have a length and give items by index, got {dataset!r}")
    return dataset


def _check_batch_sampler(sampler: BucketBatchSampler, size: int) -> None:
    if not isinstance(sampler, BucketBatchSampler):
        raise TypeError(f"batch_sampler must be a BucketBatchSampler, got {sampler!r}")
    if len(sampler.lengths) != size:
        raise ValueError(f"batch_sampler has {len(sampler.lengths)} lengths, but the dataset has {size} items")


def _give_ranks(sampler: BucketBatchSampler, ranks: Ranks) -> None:
    share = ranks.share()
    if sampler._ranks.follows_group:
        sampler._ranks = ranks
    elif sampler._ranks.share() != share:
        raise ValueError(
            f"batch_sampler is for rank {sampler.rank} of {sampler.num_replicas}, "
            f"but the loader has rank={share.rank}, world_size={share.world_size}"
        )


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
