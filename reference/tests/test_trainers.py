"""The samplers and the loader under Lightning and Accelerate, in two real processes."""

import copy
import importlib.util
import json
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from torch.utils.data import DistributedSampler

from audioref import BucketBatchSampler, ShardedSampler, build_dataloader

ITEMS = list(range(48))
LENGTHS = [10 + index * 7 % 23 for index in ITEMS]
EVERYWHERE = ["sharded", "endless", "buckets", "loader", "loader of buckets", "made before the group"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Gives what each rank saw in a run of trainer_runs.py."""
    if not all(map(importlib.util.find_spec, ("lightning", "accelerate"))):
        pytest.skip("needs Lightning and Accelerate")
    folder = tmp_path_factory.mktemp("trainers")
    with socket.create_server(("127.0.0.1", 0)) as free:
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    command = [sys.executable, "-W", "ignore", Path(__file__).with_name("trainer_runs.py"), folder]
    ranks = [subprocess.Popen(command, env={**os.environ, **group, "RANK": r, "LOCAL_RANK": r}) for r in "01"]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    results = [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]
    return lambda trainer, name: [result[trainer][name] for result in results]


def items(*shares):
    return sorted(item for share in shares for batch in share for item in batch)


@pytest.mark.parametrize(
    ("trainer", "name"),
    [
        *[("lightning", name) for name in [*EVERYWHERE, "buckets left alone"]],
        *[("accelerate", name) for name in [*EVERYWHERE, "dispatched"]],
    ],
)
def test_every_epoch_holds_every_item_once_in_a_new_order(runs, trainer, name):
    epochs = list(zip(*runs(trainer, name), strict=True))
    for first, second in epochs:
        assert len(first) == len(second) == len(epochs[0][0])
        # An odd number of buckets is padded with one of them.
        batches = set(map(tuple, first + second))
        assert len(first + second) - len(batches) <= (1 if "buckets" in name else 0)
        assert items(batches) == ITEMS
    assert len(set(map(str, epochs))) == len(epochs) == 4


@pytest.mark.parametrize("name", ["loader", "loader of buckets"])
@pytest.mark.parametrize("checkpoint", ["step=2", "step=8", "step=12", "epoch=1"])
def test_lightning_resumes_the_loader_exactly(runs, name, checkpoint):
    for whole, resumed in zip(runs("lightning", name), runs("lightning", f"{name} from {checkpoint}"), strict=True):
        done = len(whole[0] + whole[1]) if checkpoint == "epoch=1" else int(checkpoint.removeprefix("step="))
        steps = [[(epoch, batch) for epoch in range(4) for batch in run[epoch]] for run in (whole, resumed)]
        assert steps[1] == steps[0][done:]


@pytest.mark.parametrize("name", ["loader", "loader of buckets"])
def test_lightning_predicts_every_item(runs, name):
    assert set(items(*runs("lightning", f"{name} predicts"))) == set(ITEMS)


def test_accelerate_resumes_a_loader_that_is_only_registered(runs):
    for rest, resumed in runs("accelerate", "unprepared"):
        assert (resumed, len(rest)) == (rest, 5)


@pytest.mark.parametrize(
    ("trainer", "name", "advice"),
    [
        ("lightning", "no rank", "rank=trainer.global_rank, world_size=trainer.world_size"),
        ("lightning", "buckets outside the hook", "use_distributed_sampler=False"),
        ("accelerate", "state of a prepared loader", "Leave it out of prepare()"),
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


def test_only_a_sampler_for_several_ranks_passes_for_a_distributed_one():
    assert not isinstance(ShardedSampler(ITEMS), DistributedSampler)
    sampler = ShardedSampler(ITEMS, 2, 1)
    for twin in (sampler, copy.deepcopy(sampler), pickle.loads(pickle.dumps(sampler))):
        assert isinstance(twin, DistributedSampler)
        assert (type(twin), list(twin)) == (ShardedSampler, list(sampler))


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


def test_a_loader_without_a_rank_warns_inside_a_process_group(on_ranks):
    def count_warnings(trial):
        import warnings

        counts = []
        for options in ({}, {"rank": 0}):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                list(build_dataloader(range(4), batch_size=2, collate_fn=list, **options))
            counts.append(sum("no rank in a process group of 2" in str(warning.message) for warning in caught))
        return counts

    assert on_ranks(count_warnings, 2) == [[1, 0], [1, 0]]
