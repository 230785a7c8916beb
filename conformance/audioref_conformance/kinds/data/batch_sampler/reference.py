"""The reference's batch sampler as subjects."""

from typing import Any

from audioref import BucketBatchSampler
from audioref_conformance.kinds.data.batch_sampler.contract import KIND


@KIND.reference(tail="pad")
def bucket_sampler_pad(lengths: list[int], budget: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return BucketBatchSampler(lengths, budget, world_size, rank, shuffle, seed, "pad")


@KIND.reference(tail="drop")
def bucket_sampler_drop(lengths: list[int], budget: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return BucketBatchSampler(lengths, budget, world_size, rank, shuffle, seed, "drop")
