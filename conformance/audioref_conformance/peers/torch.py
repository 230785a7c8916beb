"""torch's DistributedSampler."""

from typing import Any

from torch.utils.data import DistributedSampler

import audioref_conformance as ac


@ac.sampler(tail="pad")
def distributed_sampler(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    dataset: Any = range(size)
    return DistributedSampler(dataset, world_size, rank, shuffle=shuffle, seed=seed)


@ac.sampler(tail="drop")
def distributed_sampler_drop_last(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    dataset: Any = range(size)
    return DistributedSampler(dataset, world_size, rank, shuffle=shuffle, seed=seed, drop_last=True)
