"""Samplers beside torch's."""

import itertools
import tracemalloc
from collections.abc import Callable, Iterable
from typing import Any, cast

import pytest
from torch.utils.data import DistributedSampler

from audioref import EndlessDistributedSampler, ShardedSampler
from audioref_benchmarks.measure import Measure
from audioref_conformance import Subject

pytestmark = pytest.mark.kind("sampler")
RANKS = 8
SIZES = [10_000, 100_000, 1_000_000]
EPOCH_CONTENDERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "audioref": ("reference", lambda size: ShardedSampler(range(size), RANKS, 0)),
    "torch DistributedSampler": ("peer", lambda size: DistributedSampler(cast(Any, range(size)), RANKS, 0)),
}


def time_epoch(measure: Measure, size: int, contender: str, role: str, make: Callable[[int], Iterable[int]]) -> None:
    row: dict[str, Any] = {"case": f"{size:,} items, 8 ranks", "size": size, "size_label": "items"}
    epoch = measure(
        lambda: list(itertools.islice(make(size), size // RANKS)),
        group="sampler: one rank's epoch",
        contender=contender,
        role=role,
        **row,
    )
    assert len(set(epoch)) == size // RANKS


@pytest.mark.beside_subjects
@pytest.mark.parametrize("contender", EPOCH_CONTENDERS)
@pytest.mark.parametrize("size", SIZES)
def test_epoch(measure: Measure, size: int, contender: str) -> None:
    time_epoch(measure, size, contender, *EPOCH_CONTENDERS[contender])


@pytest.mark.parametrize("size", SIZES)
def test_epoch_of_subject(measure: Measure, size: int, subject: Subject) -> None:
    time_epoch(measure, size, subject.name, "subject", lambda size: subject(size, RANKS, 0, 0, True))


@pytest.mark.parametrize(
    ("contender", "role", "sampler"),
    [("audioref", "reference", EndlessDistributedSampler), ("torch DistributedSampler", "peer", DistributedSampler)],
)
def test_first_index(measure: Measure, contender: str, role: str, sampler: Any) -> None:
    size = 100_000

    def first_index() -> int:
        return next(iter(sampler(range(size), 1, 0)))

    index = measure(first_index, group="sampler: first index", case=f"{size:,} items", contender=contender, role=role)
    assert 0 <= index < size
    tracemalloc.start()
    first_index()
    measure.figures["peak Python memory (MiB)"] = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
