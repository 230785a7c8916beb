"""Lhotse's DynamicBucketingSampler. A frame stands for a second."""

from collections.abc import Iterator
from typing import Any

from lhotse import CutSet, MonoCut
from lhotse.dataset import DynamicBucketingSampler

import audioref_conformance as ac

BUCKETS = 2


class _Indices:
    """Yields each batch of cuts as indices. A cut that pads the last step is named ``<id>_dup<n>``."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler

    def __iter__(self) -> Iterator[list[int]]:
        return ([int(cut.id.partition("_")[0]) for cut in batch] for batch in self.sampler)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.sampler, name)


@ac.batch_sampler(tail="pad", budget="padded", buckets=BUCKETS)
def dynamic_bucketing_sampler(
    lengths: list[int], budget: int, world_size: int, rank: int, seed: int, shuffle: bool
) -> Any:
    cuts = CutSet.from_cuts(MonoCut(str(index), 0, length, channel=0) for index, length in enumerate(lengths))
    sharding = {"world_size": world_size, "rank": rank, "seed": seed, "shuffle": shuffle}
    return _Indices(DynamicBucketingSampler(cuts, max_duration=budget, num_buckets=BUCKETS, **sharding))
