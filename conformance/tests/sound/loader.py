"""Correct loaders that are written unlike the reference."""

from typing import Any

from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

import audioref_conformance as ac
from audioref_conformance.kinds.data.training_loop.plain import PlainLoader

seeded_for_each_item = ac.loader(PlainLoader, tail="drop", global_seed="shared", calls_set_epoch=False)


@ac.loader(process_group=True, batch_size=3)
def asks_the_process_group(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    """A fixed batch size, batches as lists, a short last batch, and no state."""
    print("loading", len(dataset), "items")
    batches = BatchSampler(DistributedSampler(dataset), 3, drop_last=False)
    return DataLoader(dataset, batch_sampler=batches, num_workers=num_workers, collate_fn=list)


@ac.loader(tail="drop")
def pads_and_then_drops(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    sampler: Any = DistributedSampler(dataset, world_size, rank)
    return DataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers, drop_last=True)
