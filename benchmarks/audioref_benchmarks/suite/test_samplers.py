"""Samplers beside torch's."""

import itertools
import tracemalloc

import pytest
from torch.utils.data import DistributedSampler

from audioref import EndlessDistributedSampler, ShardedSampler

RANKS = 8
SIZES = [10_000, 100_000, 1_000_000]
EPOCH_CONTENDERS = {
    "audioref": ("reference", lambda size: ShardedSampler(range(size), RANKS, 0)),
    "torch DistributedSampler": ("peer", lambda size: DistributedSampler(range(size), RANKS, 0)),
}


def time_epoch(measure, size, contender, role, make):
    row = {"case": f"{size:,} items, 8 ranks", "size": size, "size_label": "items"}
    epoch = measure(
        lambda: list(itertools.islice(make(size), size // RANKS)),
        group="sampler: one rank's epoch",
        contender=contender,
        role=role,
        **row,
    )
    assert len(set(epoch)) == size // RANKS


@pytest.mark.parametrize("contender", EPOCH_CONTENDERS)
@pytest.mark.parametrize("size", SIZES)
def test_epoch(measure, size, contender):
    time_epoch(measure, size, contender, *EPOCH_CONTENDERS[contender])


@pytest.mark.subjects("sampler")
@pytest.mark.parametrize("size", SIZES)
def test_epoch_of_subject(measure, size, subject):
    time_epoch(measure, size, subject.name, "subject", lambda size: subject(size, RANKS, 0, 0, True))


@pytest.mark.parametrize(
    ("contender", "role", "sampler"),
    [("audioref", "reference", EndlessDistributedSampler), ("torch DistributedSampler", "peer", DistributedSampler)],
)
def test_first_index(measure, contender, role, sampler):
    size = 100_000

    def first_index():
        return next(iter(sampler(range(size), 1, 0)))

    index = measure(first_index, group="sampler: first index", case=f"{size:,} items", contender=contender, role=role)
    assert 0 <= index < size
    tracemalloc.start()
    first_index()
    measure.figures["peak Python memory (MiB)"] = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
