"""Where the samplers and the loader take their rank from."""

import pickle

import pytest
from torch.utils.data import DistributedSampler

from audioref import BucketBatchSampler, EndlessDistributedSampler, ShardedSampler, build_dataloader, compat


def numbers(size=8, **options):
    return build_dataloader(range(size), **{"batch_size": 2, "shuffle": False, "collate_fn": list, **options})


def test_what_was_made_before_the_group_reads_one_share_in_it(on_ranks):
    made = pickle.dumps(
        [
            ShardedSampler(range(8), shuffle=False),
            EndlessDistributedSampler(range(8), shuffle=False, passes=1),
            BucketBatchSampler([1] * 8, 2, shuffle=False),
            numbers(),
            numbers(batch_sampler=BucketBatchSampler([1] * 8, 2, shuffle=False)),
            numbers(world_size=1),
        ]
    )
    first, second = on_ranks(lambda trial: [(len(reader), list(reader)) for reader in pickle.loads(made)], 2)
    everything = (4, [[0, 1], [2, 3], [4, 5], [6, 7]])
    buckets = (2, [[2, 3], [6, 7]])
    assert second == [(4, [1, 3, 5, 7]), (4, [1, 3, 5, 7]), buckets, (2, [[1, 3], [5, 7]]), buckets, everything]
    assert (first[0], first[3], first[5]) == ((4, [0, 2, 4, 6]), (2, [[0, 2], [4, 6]]), everything)


def test_a_sampler_keeps_its_share_in_a_process_outside_the_group(on_ranks):
    samplers = on_ranks(lambda trial: ShardedSampler(range(4), shuffle=False), 2)
    assert list(map(list, samplers)) == [[0, 2], [1, 3]]


def test_what_contradicts_the_group_is_refused(on_ranks):
    loaded_loader, loaded_sampler = numbers(), ShardedSampler(range(8))
    for loaded in (loaded_loader, loaded_sampler):
        loaded.load_state_dict(loaded.state_dict())
    made = pickle.dumps([loaded_loader, loaded_sampler, numbers(3, shuffle=True), numbers(rank=0)])

    def refusals(trial):
        messages = []
        for reader in [*pickle.loads(made), None]:
            try:
                list(ShardedSampler(range(8), 4) if reader is None else reader)
                messages.append(None)
            except ValueError as error:
                messages.append(str(error))
        return messages

    expected = [
        "saved with num_replicas=1, but there are 2 ranks here",
        "saved with num_replicas=1, but there are 2 ranks here",
        "a rank would get no batch: 3 items over world_size=2",
        "rank=0 was given alone, but this process is rank 1 of 2",
        "num_replicas=4 was given alone",
    ]
    for part, message in zip(expected, on_ranks(refusals, 2)[1], strict=True):
        assert part in message


def test_a_world_size_alone_takes_the_groups_rank_and_compat_ignores_the_group(on_ranks):
    def shares(trial):
        return list(ShardedSampler(range(4), 2, shuffle=False)), len(compat.build_dataloader(batch_size=10))

    assert on_ranks(shares, 2) == [([0, 2], 10), ([1, 3], 10)]


def test_a_loaders_ranks_serve_its_batch_sampler_and_the_reverse():
    given_to_loader = numbers(rank=1, world_size=2, batch_sampler=BucketBatchSampler([1] * 8, 2, shuffle=False))
    given_to_sampler = numbers(batch_sampler=BucketBatchSampler([1] * 8, 2, 2, 1, shuffle=False))
    assert list(given_to_loader) == list(given_to_sampler) == [[2, 3], [6, 7]]


@pytest.mark.parametrize("buckets", [None, BucketBatchSampler([1] * 8, 2)])
def test_a_loaders_sampler_is_a_distributed_one(buckets):
    sampler = numbers(batch_sampler=buckets).sampler
    assert isinstance(sampler, DistributedSampler)
    assert (sampler.num_replicas, sampler.rank, len(sampler), sorted(sampler)) == (1, 0, 8, [*range(8)])
