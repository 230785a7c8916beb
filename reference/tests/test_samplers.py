import copy
import itertools
import json
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

from audioref import BucketBatchSampler, EndlessDistributedSampler, ShardedSampler
from audioref._seeding import derive_seed

LENGTHS = [5, 9, 2, 7, 7, 3, 10, 1, 4, 6, 8, 2, 9, 5]
SAMPLERS = {
    "endless": lambda **settings: EndlessDistributedSampler(range(7), passes=3, **settings),
    "sharded": lambda **settings: ShardedSampler(range(23), **settings),
    "bucket": lambda **settings: BucketBatchSampler(LENGTHS, 12, **settings),
}
every_sampler = pytest.mark.parametrize("make", SAMPLERS.values(), ids=SAMPLERS)


class Echo:
    def __getitem__(self, index):
        return index


def take(iterable, count):
    return list(itertools.islice(iterable, count))


def test_the_endless_stream_is_successive_draws_from_one_generator():
    assert take(EndlessDistributedSampler(range(10)), 10) == [4, 1, 7, 5, 3, 9, 0, 8, 6, 2]
    generator = torch.Generator().manual_seed(5)
    stream = torch.cat([torch.randperm(10, generator=generator) for _ in range(30)]).tolist()
    for world_size, rank in ((1, 0), (3, 2), (25, 11)):
        expected = stream[rank::world_size]
        assert take(EndlessDistributedSampler(range(10), world_size, rank, seed=5), len(expected)) == expected


def test_passes_cut_the_stream_to_a_multiple_of_the_ranks():
    sampler = EndlessDistributedSampler(range(5), 3, 1, shuffle=False, passes=2)
    assert (len(sampler), list(sampler)) == (3, [1, 4, 2])


def test_an_endless_sampler_has_no_length_but_is_true():
    assert EndlessDistributedSampler(range(3))
    with pytest.raises(TypeError, match="passes="):
        len(EndlessDistributedSampler(range(3)))


def test_the_endless_sampler_holds_one_pass_and_resumes_without_replaying(monkeypatch):
    tracemalloc.start()
    next(iter(EndlessDistributedSampler(range(100_000))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20

    first, second = EndlessDistributedSampler(range(5)), EndlessDistributedSampler(range(5))
    stream = iter(first)
    take(stream, 502)
    second.load_state_dict(first.state_dict())
    expected, draws, randperm = next(stream), [], torch.randperm
    monkeypatch.setattr(torch, "randperm", lambda *args, **kwargs: draws.append(1) or randperm(*args, **kwargs))
    assert (next(iter(second)), len(draws)) == (expected, 1)


@pytest.mark.parametrize(("size", "world_size"), [(10, 3), (9, 3), (2, 5)])
@pytest.mark.parametrize("tail", ["pad", "drop"])
def test_unshuffled_shards_equal_torchs(size, world_size, tail):
    for rank in range(world_size):
        theirs = DistributedSampler(range(size), world_size, rank, shuffle=False, drop_last=tail == "drop")
        ours = ShardedSampler(range(size), world_size, rank, shuffle=False, tail=tail)
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))


def test_an_exact_tail_gives_each_item_once():
    shards = [ShardedSampler(range(5), 3, rank, shuffle=False, tail="exact") for rank in range(3)]
    assert [(list(shard), len(shard)) for shard in shards] == [([0, 3], 2), ([1, 4], 2), ([2], 1)]


def test_the_defaults_shuffle_with_seed_0_and_pad():
    assert list(ShardedSampler(range(9), 2, 1)) == list(ShardedSampler(range(9), 2, 1, True, 0, "pad"))
    assert list(BucketBatchSampler(LENGTHS, 12, 4, 3)) == list(BucketBatchSampler(LENGTHS, 12, 4, 3, True, 0, "pad"))


def test_saved_positions_keep_their_meaning_in_every_release():
    assert derive_seed(0, 0) == 2928822574489494037
    assert list(ShardedSampler(range(10))) == [3, 2, 0, 6, 1, 5, 9, 8, 7, 4]
    assert list(BucketBatchSampler(LENGTHS, 20)) == [[7, 11, 2, 5, 8], [12, 6], [4, 3], [10, 1], [13, 0, 9]]
    endless = EndlessDistributedSampler(range(10))
    endless.set_epoch(1)
    assert take(endless, 10) == [2, 4, 3, 0, 6, 9, 5, 8, 7, 1]


def test_unshuffled_batches_fill_the_budget_from_shortest_to_longest():
    sampler = BucketBatchSampler(np.array([6, 2, 3, 2, 0, 5]), 6, shuffle=False)
    assert (list(sampler), len(sampler)) == ([[4, 1, 3], [2], [5], [0]], 4)
    padded = [list(BucketBatchSampler(torch.tensor([6, 6, 6]), 6, 2, rank, shuffle=False)) for rank in (0, 1)]
    assert padded == [[[0], [2]], [[1], [0]]]


def test_bucketing_wastes_little_on_padding():
    lengths = np.random.default_rng(0).integers(50, 1000, 2000)
    padded = sum(len(batch) * lengths[batch].max() for batch in BucketBatchSampler(lengths, 8000))
    assert lengths.sum() / padded > 0.94


def test_dropping_every_batch_warns():
    with pytest.warns(UserWarning, match="leaves no batch: 1 for 2 ranks"):
        assert list(BucketBatchSampler([1], 5, 2, 0, tail="drop")) == []


def test_changing_a_batch_leaves_the_sampler_alone():
    sampler = SAMPLERS["bucket"]()
    next(iter(sampler)).clear()
    assert all(sampler)


@every_sampler
def test_any_rank_resumes_from_any_ranks_state_at_every_position(make):
    def at_epoch_3(rank):
        sampler = make(num_replicas=3, rank=rank, seed=4)
        sampler.set_epoch(3)
        return sampler

    for saving, loading, position in itertools.product((0, 2), (0, 2), range(len(at_epoch_3(0)) + 1)):
        source, resumed = at_epoch_3(saving), make(num_replicas=3, rank=loading)
        take(source, position)
        resumed.load_state_dict(json.loads(json.dumps(source.state_dict())))
        assert resumed.state_dict() == source.state_dict()
        resumed.set_epoch(3)
        whole = list(at_epoch_3(loading))
        assert (list(pickle.loads(pickle.dumps(resumed))), list(resumed)) == (whole[position:], whole[position:])
        assert list(resumed) == whole


@every_sampler
def test_another_epoch_drops_the_loaded_position(make):
    source, resumed, fresh = make(), make(), make()
    take(source, 2)
    resumed.load_state_dict(source.state_dict())
    resumed.set_epoch(1)
    fresh.set_epoch(1)
    assert resumed.state_dict() == fresh.state_dict()
    assert list(resumed) == list(fresh)


@every_sampler
def test_loading_an_unfinished_epoch_overrides_set_epoch(make):
    source, resumed = make(), make()
    take(source, len(source) - 1)
    resumed.set_epoch(1)
    resumed.load_state_dict(source.state_dict())
    assert list(resumed) == list(source)[-1:]


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_resume_under_a_stateful_dataloader_that_drops_a_remainder(name, workers):
    loaders = pytest.importorskip("torchdata.stateful_dataloader")

    def start(epoch, state=None):
        sampler = SAMPLERS[name](num_replicas=2, rank=1)
        by_size = {"sampler": sampler, "batch_size": 4 if name == "endless" else 5, "drop_last": True}
        batching = {"batch_sampler": sampler} if name == "bucket" else by_size
        loader = loaders.StatefulDataLoader(range(23), num_workers=workers, collate_fn=list, **batching)
        if state:
            loader.load_state_dict(state)
        sampler.set_epoch(epoch)
        return loader

    loader = start(3)
    batches, states = zip(*((batch, loader.state_dict()) for batch in loader), strict=True)
    for done in (1, len(batches)):
        assert list(start(3, states[done - 1])) == list(batches[done:])
    next_epoch = list(start(4))
    assert list(start(4, states[-1])) == list(start(4, loader.state_dict())) == next_epoch


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_restored_sampler_goes_on_under_a_dataloader_with_workers(name, persistent):
    source, resumed = SAMPLERS[name](), SAMPLERS[name]()
    whole = list(source)
    loader = DataLoader(
        Echo(), batch_size=None, sampler=resumed, num_workers=1, persistent_workers=persistent, collate_fn=copy.copy
    )
    for position in (5, len(whole)):
        take(source, position)
        resumed.load_state_dict(source.state_dict())
        assert list(loader) == whole[position:]
    assert list(loader) == whole


def test_with_an_exact_tail_a_shorter_rank_loads_a_longer_ranks_last_state():
    longer, shorter = (ShardedSampler(range(5), 2, rank, tail="exact") for rank in (0, 1))
    list(longer)
    shorter.load_state_dict(longer.state_dict())
    assert list(shorter) == []


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: ShardedSampler(range(4), 2, 2), ValueError, "rank must be below num_replicas=2, got 2"),
        (lambda: ShardedSampler(range(4), 2, -1), ValueError, "rank must be at least 0, got -1"),
        (lambda: ShardedSampler(range(4), 2), ValueError, "num_replicas=2 needs rank= too"),
        (lambda: ShardedSampler(range(4), 0, 0), ValueError, "num_replicas must be at least 1, got 0"),
        (lambda: ShardedSampler(range(4), seed=1.5), TypeError, "seed must be an integer, got 1.5"),
        (lambda: ShardedSampler(range(4), seed=2**64), ValueError, "seed must be at most"),
        (lambda: ShardedSampler(range(4), tail="wrap"), ValueError, "tail must be one of .* got 'wrap'"),
        (lambda: ShardedSampler(range(4)).set_epoch(-1), ValueError, "epoch must be at least 0, got -1"),
        (lambda: ShardedSampler(4), TypeError, "dataset must have a length, got 4"),
        (lambda: EndlessDistributedSampler([]), ValueError, "dataset must hold at least one item"),
        (lambda: EndlessDistributedSampler([1], passes=0), ValueError, "passes must be at least 1, got 0"),
        (lambda: BucketBatchSampler([3, 9], 8), ValueError, r"lengths\[1\] is 9, more than max_frames=8"),
        (lambda: BucketBatchSampler([3, -1], 8), ValueError, r"lengths\[1\] must be at least 0, got -1"),
        (lambda: BucketBatchSampler([2.5], 8), TypeError, r"lengths\[0\] must be an integer, got 2.5"),
        (lambda: BucketBatchSampler([], 8), ValueError, "lengths must hold at least one item"),
        (lambda: BucketBatchSampler(7, 8), TypeError, "lengths must be a sequence of integers, got 7"),
        (lambda: BucketBatchSampler([0], 0), ValueError, "max_frames must be at least 1, got 0"),
        (lambda: BucketBatchSampler([1], 8, tail="exact"), ValueError, "tail must be one of .* got 'exact'"),
    ],
)
def test_bad_arguments_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sharded", {"version": 2}, "version 2; this release reads 1"),
        ("sharded", {"position": -1}, "position.* at least 0"),
        ("sharded", ShardedSampler(range(24)).state_dict(), "saved with size=24, but this sampler has size=23"),
        ("sharded", ShardedSampler(range(23), 2, 0).state_dict(), "num_replicas=2"),
        ("bucket", BucketBatchSampler(LENGTHS[::-1], 12).state_dict(), "lengths_crc32"),
        ("endless", {"generator": "AAAA"}, "generator.* is damaged"),
        ("sharded", {"position": 24}, "position.* at most 23, got 24"),
        ("bucket", {"position": 10**9}, "position.* at most"),
        ("endless", {"position": 22}, "position.* at most 21"),
        ("endless", {"position": 20}, "pass.* at least 2"),
        ("sharded", {"position": "3"}, "position.* must be an integer"),
        ("sharded", {"seed": None}, "seed.* must be an integer"),
        ("bucket", {"settings": None}, "settings.* must be a dict"),
        ("endless", {"pass": 1}, "pass.* at most 0"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(name, change, message):
    sampler = SAMPLERS[name]()
    take(sampler, 2)
    before = sampler.state_dict()
    with pytest.raises(ValueError, match=message):
        sampler.load_state_dict(before | {"epoch": 9} | change)
    with pytest.raises(ValueError, match="lacks epoch"):
        sampler.load_state_dict({key: value for key, value in before.items() if key != "epoch"})
    with pytest.raises(ValueError, match="must be a dict"):
        sampler.load_state_dict(None)
    assert sampler.state_dict() == before


def test_a_state_whose_pass_lies_ahead_of_its_position_is_refused():
    sampler = EndlessDistributedSampler(range(4))
    take(sampler, 6)
    with pytest.raises(ValueError, match=r"state\['pass'\] must be at most 1, got 2"):
        sampler.load_state_dict(sampler.state_dict() | {"pass": 2})


@every_sampler
def test_a_version_that_a_checkpoint_library_made_a_numpy_integer_is_accepted(make):
    sampler, resumed = make(), make()
    take(sampler, 2)
    state = sampler.state_dict()
    resumed.load_state_dict(state | {"version": np.int64(state["version"])})
    assert resumed.state_dict() == state


def test_without_shuffling_items_of_one_length_keep_their_order():
    batches = BucketBatchSampler([2, 1] * 5000, 64, shuffle=False)
    assert [index for batch in batches for index in batch] == [*range(1, 10_000, 2), *range(0, 10_000, 2)]
