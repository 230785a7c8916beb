"""torchdata's StatefulDistributedSampler."""

from typing import Any

from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler

import audioref_conformance as ac


@ac.sampler(tail="pad")
def stateful_distributed_sampler(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return StatefulDistributedSampler(range(size), world_size, rank, shuffle=shuffle, seed=seed)
