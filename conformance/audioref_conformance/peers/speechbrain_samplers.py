"""SpeechBrain's samplers, sharded by its wrapper as its trainer shards them."""

from typing import Any

from speechbrain.dataio import sampler

import audioref_conformance as ac


@ac.sampler(tail="pad", shuffles="always")
def reproducible_random_sampler(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    order = sampler.ReproducibleRandomSampler(range(size), seed)
    return sampler.DistributedSamplerWrapper(order, num_replicas=world_size, rank=rank, shuffle=False)


@ac.sampler(tail="pad", shuffles="always", repeats=True, sharded=False)
def reproducible_weighted_sampler(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    weights = [1.0 + index % 3 for index in range(size)]
    return sampler.ReproducibleWeightedRandomSampler(weights, size, replacement=True, seed=seed)


@ac.batch_sampler(tail="exact", budget="padded", sharded=False)
def dynamic_batch_sampler(lengths: list[int], budget: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return sampler.DynamicBatchSampler(lengths, budget, 4, shuffle=shuffle, lengths_list=lengths, seed=seed)
