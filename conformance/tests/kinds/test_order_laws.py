"""The laws about orders and draws, on observations that are made by hand."""

import itertools
import random

import pytest

import audioref_conformance as ac
from audioref_conformance import laws

ITEMS = 600


def buffered(order, rng, size=16):
    waiting, result = [], []
    for item in order:
        waiting.append(item)
        if len(waiting) == size:
            result.append(waiting.pop(rng.randrange(size)))
    return result + waiting


def shard_stream(shards, shard_rng):
    cut = [range(ITEMS * shard // shards, ITEMS * (shard + 1) // shards) for shard in range(shards)]
    return itertools.chain(*shard_rng.sample(cut, shards))


@pytest.mark.parametrize("shards", [2, 3, 50])
def test_a_buffer_over_reshuffled_shards_decorrelates_within_a_few_epochs(shards):
    for seed in range(50):
        rng, epochs = random.Random(seed), itertools.count()
        laws.decorrelates(buffered(shard_stream(shards, rng), rng) for _ in epochs)
        assert next(epochs) < laws.CORRELATED_EPOCHS


def test_a_buffer_over_frozen_shards_is_found_though_no_two_epochs_are_equal():
    rng = random.Random(0)
    orders = [buffered(shard_stream(50, random.Random(1)), rng) for _ in range(laws.CORRELATED_EPOCHS)]
    laws.reshuffles(orders)
    with pytest.raises(ac.Violation, match=r"each of the next 23, with a correlation of 0\.9"):
        laws.decorrelates(orders, sort_keys={"the dataset's order": float})
    with pytest.raises(ac.Skipped):
        laws.decorrelates(orders[:-1])


def test_an_order_that_follows_a_sort_key_is_not_judged():
    rng = random.Random(0)
    orders = (buffered(sorted(range(ITEMS), key=lambda item: -(item % 7)), rng) for _ in itertools.count())
    with pytest.raises(ac.NotApplicable, match="follows the lengths"):
        laws.decorrelates(orders, sort_keys={"the lengths": lambda item: item % 7})


def test_ordered_allows_padding_and_workers_only_when_told():
    padded, interleaved = [[0, 2, 4], [1, 3, 0]], [[0, 1, 10, 11, 2, 3, 12, 13]]
    laws.ordered(padded, padded=True)
    laws.ordered(interleaved, streams=2)
    for shares, options in ((padded, {}), (interleaved, {"padded": True}), ([[2, 1, 0]], {"streams": 2})):
        with pytest.raises(ac.Violation, match="not the dataset's order"):
            laws.ordered(shares, **options)


def test_draws_are_compared_in_any_order_and_only_when_there_are_enough():
    laws.distinct_draws([("two", range(8), range(1, 9))], "dice")
    with pytest.raises(ac.Violation, match="two get the same draws from dice"):
        laws.distinct_draws([("two", range(9), range(7, -1, -1))], "dice")
    with pytest.raises(ac.Skipped):
        laws.distinct_draws([("two", range(7), range(7))], "dice")
