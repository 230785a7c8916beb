"""A sampler runs in the training loop of a loader, and is judged by the same laws."""

import pytest

HEADER = """
import itertools
from torch.utils.data import DataLoader, DistributedSampler
import audioref_conformance as ac

class TwoOrders(DistributedSampler):
    def set_epoch(self, epoch):
        self.epoch = epoch % 2

class NeverEnds(DistributedSampler):
    def __iter__(self):
        return itertools.cycle(super().__iter__()) if self.num_replicas > 1 else super().__iter__()
"""


@pytest.fixture
def check(verdicts, tmp_path):
    def results(sampler, only):
        (target := tmp_path / "my_targets.py").write_text(f"""{HEADER}
@ac.sampler()
def alone(size, world_size, rank, seed, shuffle):
    return {sampler}(range(size), world_size, rank, shuffle, seed)

@ac.loader(num_workers=0)
def in_a_loader(items, rank, world_size, batch_size, num_workers):
    return DataLoader(items, batch_size, sampler={sampler}(items, world_size, rank))
""")
        return {result.id: result for report in verdicts(target, only, hints=False).values() for result in report}

    return results


def test_a_sampler_gets_the_same_verdicts_alone_and_in_a_loader(check):
    expected = {"disjoint": "pass", "covers": "pass", "reshuffles": "fail", "reshards": "not_applicable"}
    results = check("TwoOrders", [f"*.{name}" for name in expected])
    for kind in "sampler", "loader":
        assert {name: results[f"{kind}.{name}"].status for name in expected} == expected


def test_an_epoch_that_never_ends_is_not_taken_for_a_repeated_order(check):
    assert "the epoch doesn't end" in check("NeverEnds", ["sampler.reshards"])["sampler.reshards"].message
