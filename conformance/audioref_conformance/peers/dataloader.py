"""Torch's ``DataLoader`` with a ``DistributedSampler``, and ``default_collate``."""

from typing import Any

from torch.utils import data

import audioref_conformance as ac


@ac.loader(global_seed="per_rank")
def seeded_per_rank(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    sampler: data.DistributedSampler[int] = data.DistributedSampler(dataset, world_size, rank)
    return data.DataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers, drop_last=True)


@ac.loader(global_seed="shared")
def seeded_alike_on_all_ranks(*arguments: Any) -> Any:
    """The same loader in a script that calls ``torch.manual_seed(seed)`` on every rank."""
    return seeded_per_rank(*arguments)


@ac.stack_collater(skips_none=False)
def default_collate(items: list[Any]) -> Any:
    return data.default_collate(items)
