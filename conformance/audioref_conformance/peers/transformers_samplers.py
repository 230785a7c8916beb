"""The length-grouped sampler of transformers' Trainer."""

from typing import Any

from transformers.trainer_pt_utils import DistributedLengthGroupedSampler

import audioref_conformance as ac


@ac.sampler(tail="pad", shuffles="always", uniform=False)
def length_grouped_sampler(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    lengths = [1 + index * 37 % 101 for index in range(size)]
    return DistributedLengthGroupedSampler(4, num_replicas=world_size, rank=rank, seed=seed, lengths=lengths)
