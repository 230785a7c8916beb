"""The samplers and the loader under trainers, in real processes."""

import functools
import importlib.util
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from audioref import BucketBatchSampler

ITEMS = list(range(49))
LENGTHS = [10 + index * 7 % 23 for index in ITEMS]
MADE_LATE = ["sharded", "endless", "buckets", "loader", "loader with ranks", "loader of buckets"]
MADE_BEFORE_THE_GROUP = ["early sharded", "early loader", "early loader of buckets"]
RESUMING = [
    "by hand",
    "StatefulDataLoader",
    "Lightning",
    "Lightning, two loaders",
    "Accelerate, registered",
    "Accelerate, prepared",
    "transformers",
    "transformers, prepared",
]
PLACES = ["in the first epoch", "in a later epoch", "at an epoch's last batch", "after an epoch"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Gives what each rank saw in a run of trainer_runs.py."""
    if not all(map(importlib.util.find_spec, ("lightning", "accelerate", "torchdata"))):
        pytest.skip("needs Lightning, Accelerate and torchdata")

    @functools.cache
    def results(world_size):
        folder = tmp_path_factory.mktemp("trainers")
        with socket.create_server(("127.0.0.1", 0)) as free:
            group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
        places = [{**group, "RANK": rank, "LOCAL_RANK": rank} for rank in "01"] if world_size == 2 else [{}]
        command = [sys.executable, "-W", "ignore", Path(__file__).with_name("trainer_runs.py"), folder]
        ranks = [subprocess.Popen(command, env={**os.environ, **place}) for place in places]
        try:
            if any(rank.wait(900) for rank in ranks):
                return None
        finally:
            for rank in ranks:
                rank.kill()
        return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(world_size)]

    def of_each_rank(trainer, name, world_size=2):
        assert results(world_size), "trainer_runs.py failed: its output is with the first test that used it"
        return [result[trainer][name] for result in results(world_size)]

    return of_each_rank


def items(*shares):
    return sorted(item for share in shares for batch in share for item in batch)


@pytest.mark.parametrize(
    ("trainer", "name"),
    [
        *[("lightning", name) for name in [*MADE_LATE, *MADE_BEFORE_THE_GROUP, "buckets left alone"]],
        *[("accelerate", name) for name in [*MADE_LATE, *MADE_BEFORE_THE_GROUP, "dispatched"]],
        *[("fabric", name) for name in ["sharded", "loader", "loader of buckets"]],
    ],
)
def test_every_epoch_is_sharded_once_in_a_new_order(runs, trainer, name):
    epochs = list(zip(*runs(trainer, name), strict=True))
    for first, second in epochs:
        assert len(first) == len(second) == len(epochs[0][0])
        read = items(first, second)
        # To give the ranks as many steps, the endless stream is cut. The others are padded, by one step at most.
        assert len(set(read)) >= len(ITEMS) - (name == "endless")
        assert len(read) - len(set(read)) < 2 * max(map(len, first + second))
    assert len(set(map(str, epochs))) == len(epochs) == 4


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("world_size", "workers"), [(1, 0), (1, 1), (2, 0)])
@pytest.mark.parametrize("trainer", RESUMING)
class TestResuming:
    @pytest.fixture
    def ranks(self, runs, world_size, trainer, workers, drop_last):
        if "transformers" in trainer and not importlib.util.find_spec("transformers"):
            pytest.skip("needs transformers")
        return runs("resumed", f"{trainer}/{workers}/{drop_last}", world_size)

    @pytest.mark.parametrize("place", PLACES)
    def test_a_resumed_run_has_the_items_and_draws_of_the_unbroken_one(self, ranks, place):
        for rank in ranks:
            done, resumed = rank[place]
            assert resumed
            assert resumed == rank["unbroken"][done:]

    def test_the_unbroken_run_repeats_no_batch_and_no_draw(self, ranks, trainer):
        batches = [tuple(batch) for rank in ranks for batch in rank["unbroken"]]
        assert len(set(batches)) == len(batches) >= 18
        # Accelerate fills an epoch's last step with its first batches.
        if trainer != "StatefulDataLoader" and "prepared" not in trainer:
            draws = [item % 1 for item in items(batches)]
            assert len(set(draws)) == len(draws)


def test_lightning_resumes_buckets_exactly(runs):
    both = runs("lightning", "loader of buckets"), runs("lightning", "buckets from step 11")
    for whole, resumed in zip(*both, strict=True):
        steps = [[(epoch, batch) for epoch in range(4) for batch in run[epoch]] for run in (whole, resumed)]
        assert steps[1] == steps[0][11:]


@pytest.mark.parametrize("where", ["", " outside the hook"])
@pytest.mark.parametrize("name", ["loader", "loader of buckets"])
def test_lightning_predicts_every_item_once(runs, name, where):
    assert items(*runs("lightning", f"{name} predicts{where}")) == ITEMS


def test_accelerate_gathers_every_item_of_an_unshuffled_loader_once(runs):
    assert runs("accelerate", "gathered") == [ITEMS, ITEMS]


def test_the_halves_of_a_batch_that_accelerate_splits_have_their_own_draws(runs):
    draws = [item % 1 for item in items(*runs("accelerate", "draws in split batches"))]
    assert len(set(draws)) == len(draws) == 24


def test_all_ways_to_schedule_under_accelerate_reach_0_as_the_epoch_ends(runs):
    for ways in runs("accelerate", "rates"):
        assert ways == [pytest.approx([1 - step / 6 for step in range(6)])] * 3


@pytest.mark.parametrize(
    ("trainer", "name", "advice"),
    [
        ("lightning", "buckets outside the hook", "use_distributed_sampler=False"),
        ("accelerate", "state of a prepared loader", "out of accelerator.prepare()"),
        ("accelerate", "loaded and prepared", "out of accelerator.prepare()"),
        ("accelerate", "prepared scheduler", "Leave the scheduler out of prepare()"),
        ("accelerate", "prepared scheduler and sampler", "give num_replicas=1"),
        ("fabric", "loaded", "out of fabric.setup_dataloaders()"),
    ],
)
def test_what_cannot_work_stops_with_the_setting_to_change(runs, trainer, name, advice):
    assert all(advice in message for message in runs(trainer, name))


def test_accelerate_is_refused_a_share_that_it_would_misread():
    accelerate = pytest.importorskip("accelerate.data_loader")
    sampler = BucketBatchSampler(LENGTHS, 88, 2, 0)
    with pytest.raises(ValueError, match="over 3 processes what is already one share of 2; give num_replicas=1"):
        list(accelerate.BatchSamplerShard(sampler, 3))
    sampler.load_state_dict(sampler.state_dict() | {"position": 1})
    with pytest.raises(ValueError, match=r"can't resume.*skip_first_batches"):
        list(accelerate.BatchSamplerShard(sampler, 2))
    with pytest.raises(ValueError, match=r"no position to save.*skip_first_batches"):
        sampler.state_dict()


def test_under_a_trainer_the_buckets_keep_their_number_and_a_state_says_so():
    free, driven, resumed = (BucketBatchSampler(LENGTHS, 88, 2, 0) for _ in range(3))
    counts = set()
    for epoch in range(4):
        free.set_epoch(epoch)
        driven.sampler.set_epoch(epoch)
        counts.add((len(free), len(driven)))
        resumed.load_state_dict(driven.state_dict())
        assert list(resumed) == list(driven)
    assert len(counts) > len({driven for _, driven in counts}) == 1
