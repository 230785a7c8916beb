"""States as release 0.1 wrote them, with what that release read next. An item is its index × 1000 plus a draw."""

import pytest
import torch

from audioref import BucketBatchSampler, ShardedSampler, build_dataloader

LENGTHS = [5, 9, 2, 7, 7, 3, 10, 1, 4, 6, 8, 2, 9, 5]
SHARDS = {"num_replicas": 2, "shuffle": True, "size": 14}
BUCKETS = {**SHARDS, "lengths_crc32": 2519228085, "max_frames": 20, "tail": "pad"}


class Drawn(list):
    def __getitem__(self, index):
        return 1000 * index + int(torch.randint(1000, ()))


def loader_at(settings, more=(), **options):
    loader = build_dataloader(Drawn(range(14)), collate_fn=list, **options)
    settings = {"seed": 114514, "sampler_seed": 114514, "drop_last": True, "tail": "drop", **settings}
    loader.load_state_dict({"version": 1, "settings": settings, "epoch": 3, "consumed": 1, **dict(more)})
    return loader


def test_a_loader_goes_on_with_the_same_items_and_draws():
    loader = loader_at({**SHARDS, "batch_size": 2}, rank=1, world_size=2, batch_size=2)
    assert list(loader) == [[5043, 11840], [7261, 6473]]
    assert list(loader) == [[3543, 7804], [11997, 6080], [420, 2374]]


def test_an_unshuffled_loader_goes_on_and_adds_the_items_that_were_dropped():
    loader = loader_at({"num_replicas": 1, "shuffle": False, "size": 14, "batch_size": 4}, batch_size=4, shuffle=False)
    *as_then, added = loader
    assert as_then == [[4335, 5628, 6646, 7427], [8044, 9859, 10045, 11425]]
    assert [item // 1000 for item in added] == [12, 13]


@pytest.mark.parametrize("more", [{}, {"keeps_length": True}])
def test_a_loader_of_buckets_goes_on(more):
    settings = {**BUCKETS, "batch_size": None, "drop_last": False, "sampler_seed": 0}
    loader = loader_at(settings, more, rank=1, world_size=2, batch_sampler=BucketBatchSampler(LENGTHS, 20, 2, 1))
    assert list(loader) == [[7043, 2840, 11013, 5359, 8155], [10261, 12473]]
    assert list(loader) == [[4543, 3804], [7997, 11080, 2550, 5666, 8472], [10420, 1374]]


@pytest.mark.parametrize(
    ("sampler", "settings", "rest"),
    [
        (ShardedSampler(range(14), 2, 1), {**SHARDS, "tail": "pad"}, [7, 9, 8, 11, 4]),
        (BucketBatchSampler(LENGTHS, 20, 2, 1), BUCKETS, [[10, 12]]),
    ],
)
def test_a_sampler_goes_on(sampler, settings, rest):
    sampler.load_state_dict({"version": 1, "settings": settings, "seed": 0, "epoch": 3, "position": 2})
    assert list(sampler) == rest
