import json
import os
import pickle
import random
import re
import signal
import time
from itertools import islice

import numpy as np
import pytest
import soundfile
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset

import audioref
from audioref import BucketBatchSampler, CropCollater, PseudoDataset, ShardedSampler, build_dataloader, compat

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Augmented:
    """Draws from all three global generators."""

    def __len__(self):
        return 13

    def __getitem__(self, index):
        return index, random.random(), np.random.rand(), torch.rand(1).item()


def numbers(size=12, **options):
    return build_dataloader(range(size), **{"batch_size": 3, "collate_fn": list, **options})


def augmented(**options):
    return build_dataloader(Augmented(), batch_size=4, collate_fn=list, **options)


def bucketed(**options):
    sampler = BucketBatchSampler(range(20, 50), 100, seed=options.pop("sampler_seed", 0))
    return numbers(30, batch_sampler=sampler, **options)


def test_the_default_loader_shuffles_and_pads_noise_in_full_batches_of_32():
    loader = build_dataloader()
    assert isinstance(loader, DataLoader)
    assert isinstance(loader.dataset, PseudoDataset)
    assert (len(loader), loader.batch_size, loader.num_workers, loader.drop_last) == (3, 32, 0, True)
    assert (loader.collate_fn, loader.pin_memory) == (audioref.collate, torch.cuda.is_available())
    assert list(loader.sampler) == list(ShardedSampler(range(100), seed=114514))


def test_worker_settings_reach_the_loader_and_have_no_effect_without_workers():
    options = {"persistent_workers": True, "multiprocessing_context": "spawn", "timeout": 5}
    loader = numbers(num_workers=1, **options)
    assert (loader.prefetch_factor, loader.persistent_workers, loader.timeout) == (16, True, 5)
    assert len(list(numbers(prefetch_factor=4, **options))) == 4


def test_the_old_spelling_begins_with_the_rank():
    loader = compat.build_dataloader(1, 2, 5, 1, 3)
    assert isinstance(loader.dataset, compat.PseudoDataset)
    assert (loader.sampler.rank, len(loader), loader.num_workers, loader.prefetch_factor) == (1, 10, 1, 3)
    loader = compat.build_dataloader()
    assert (loader.sampler.rank, len(loader), loader.batch_size, loader.num_workers) == (0, 3, 32, 0)
    assert compat.build_dataloader(num_workers=1).prefetch_factor == 16


def test_clips_are_stacked_without_the_unreadable_ones_also_through_wrappers(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(800)), 8000)
    (tmp_path / "t.csv").write_text("fn,pos\na.wav,0.05\nmissing.wav,0.05\n")
    clips = audioref.ClipDataset(tmp_path / "t.csv", tmp_path, 8000, 0.01, on_error="skip")
    loader = build_dataloader(ConcatDataset([Subset(clips, [0, 1])]), batch_size=1, shuffle=False)
    with pytest.warns(UserWarning, match="missing.wav"):
        first, second = loader
    assert (first[0].shape, second) == ((1, 80), None)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[[0, 2], [4, 6]], [[1, 3], [5, 0]]]),
        ({"drop_last": True}, [[[0, 2]], [[1, 3]]]),
        ({"drop_last": True, "tail": "pad"}, [[[0, 2], [4, 6]], [[1, 3], [5, 0]]]),
        ({"drop_last": False}, [[[0, 2], [4, 6]], [[1, 3], [5, 0]]]),
        ({"drop_last": False, "tail": "exact"}, [[[0, 2], [4, 6]], [[1, 3], [5]]]),
    ],
)
def test_items_are_repeated_only_where_none_are_dropped(options, expected):
    loaders = [numbers(7, rank=rank, world_size=2, batch_size=2, shuffle=False, **options) for rank in (0, 1)]
    assert [list(loader) for loader in loaders] == expected
    assert [len(loader) for loader in loaders] == [len(batches) for batches in expected]


def test_each_pass_is_the_next_epoch_even_after_one_that_was_broken_off():
    loader = numbers()
    epochs = [list(loader) for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    assert loader.epoch == 3
    loader = numbers()
    batches = iter(loader)
    assert (next(batches), len(batches), loader.epoch) == (epochs[0][0], 4, 0)
    assert list(loader) == epochs[1]
    assert list(numbers(seed=1)) != epochs[0]


@pytest.mark.parametrize("holder", [lambda loader: loader, lambda loader: loader.sampler])
def test_set_epoch_is_obeyed_and_keeps_a_place_that_was_just_loaded(holder):
    loader = numbers()
    epochs = [list(loader) for _ in range(3)]
    for epoch in (1, 1, 0, 2):
        next(iter(loader))
        holder(loader).set_epoch(epoch)
        assert loader.epoch == epoch
        assert list(loader) == epochs[epoch]
    for epoch, expected in [(1, epochs[1][3:]), (2, epochs[2])]:
        loader.load_state_dict({**loader.state_dict(), "epoch": 1, "consumed": 3})
        holder(loader).set_epoch(epoch)
        assert list(loader) == expected


@pytest.mark.parametrize("make", [augmented, bucketed])
@pytest.mark.parametrize("stop", range(4))
def test_a_run_that_is_resumed_twice_repeats_the_unbroken_one(make, stop):
    unbroken = make()
    expected = [batch for _ in range(3) for batch in unbroken]
    loader = make()
    got = list(loader)
    for steps in (stop, 1):
        got += islice(loader, steps)
        state = json.loads(json.dumps(loader.state_dict()))
        loader = make()
        loader.load_state_dict(state)
        assert loader.state_dict() == state
    assert got + [batch for _ in range(loader.epoch, 3) for batch in loader] == expected


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_make_the_same_batches_and_prefetching_is_not_counted(persistent):
    plain = augmented()
    epochs = [list(plain) for _ in range(2)]
    loader = augmented(num_workers=2, persistent_workers=persistent)
    assert next(iter(loader)) == epochs[0][0]
    state = loader.state_dict()
    assert state["consumed"] == 1
    assert list(loader) == epochs[1]
    loader.load_state_dict(state)
    assert list(loader) == epochs[0][1:]


class Pids(list):
    def __getitem__(self, index):
        return index, os.getpid()


def test_persistent_workers_are_kept_until_one_dies_and_then_replaced():
    loader = build_dataloader(
        Pids(range(4)), batch_size=1, shuffle=False, collate_fn=list, num_workers=1, persistent_workers=True
    )
    pids = {pid for _ in range(2) for [(_, pid)] in loader}
    [(_, worker)] = next(iter(loader))
    assert pids == {worker}
    with pytest.raises(RuntimeError, match="killed"):  # noqa: PT012 (torch raises it from a signal handler)
        os.kill(worker, signal.SIGKILL)
        time.sleep(30)
    loader.load_state_dict(loader.state_dict())
    assert [index for [(index, _)] in loader] == [1, 2, 3]


def test_a_loader_with_running_workers_pickles():
    loader = numbers(num_workers=1, persistent_workers=True)
    list(loader)
    assert list(pickle.loads(pickle.dumps(loader))) == list(loader)


def test_no_draw_repeats_between_generators_batches_epochs_ranks_or_seeds():
    loaders = [augmented(rank=rank, world_size=2, seed=seed) for rank in (0, 1) for seed in (0, 1)] + [
        augmented(seed=2)
    ]
    draws = [draw for loader in loaders * 2 for batch in loader for item in batch for draw in item[1:]]
    assert len(set(draws)) == len(draws) == 168


def test_loading_leaves_the_global_generators_alone():
    def draws(between):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        np.random.randn()  # NumPy makes two at a time, and keeps the second
        between()
        return Augmented()[0], np.random.randn()

    assert draws(lambda: list(augmented())) == draws(lambda: None)


def test_crops_follow_the_place_in_the_run_through_a_wrapper_and_the_collaters_seed_counts():
    items = [{"item_name": "a", "wav": torch.arange(999.0), "mel": torch.zeros(999, 1)}] * 8
    collater = CropCollater(1, 1)

    def crops(crop):
        loader = build_dataloader(items, batch_size=4, collate_fn=lambda batch: crop(batch)["wavs"].flatten().tolist())
        return [tuple(batch) for _ in range(2) for batch in loader]

    assert crops(collater) == crops(collater) != crops(CropCollater(1, 1, seed=1))
    assert len(set(crops(collater))) == 4
    assert not torch.equal(collater(items)["z"], collater(items)["z"])


def test_resuming_reads_only_what_is_left_and_retries_a_batch_that_failed():
    class Flaky(list):
        def __getitems__(self, indices):
            self.reads.append(indices)
            if len(self.reads) == 2:
                raise OSError("the disk hiccuped")
            return indices

    dataset = Flaky(range(3))
    dataset.reads = []
    loader = build_dataloader(dataset, batch_size=1, shuffle=False, collate_fn=list)
    with pytest.raises(OSError, match="hiccuped"):
        list(loader)
    loader.load_state_dict(loader.state_dict())
    assert list(loader) == [[1], [2]]
    assert dataset.reads == [[0], [1], [1], [2]]


def test_an_abandoned_iterator_does_not_move_the_place():
    loader = numbers()
    old, new = iter(loader), iter(loader)
    next(new)
    list(old)
    assert (loader.epoch, loader.state_dict()["consumed"]) == (1, 1)


def test_one_ranks_state_serves_every_rank():
    first, second = (numbers(rank=rank, world_size=2) for rank in (0, 1))
    next(iter(first))
    expected = list(second)[1:]
    second.load_state_dict(first.state_dict())
    assert list(second) == expected


def test_the_saved_format_and_the_draws_that_follow_from_it_never_change():
    settings = {"seed": 114514, "batch_size": 4, "drop_last": True, "sampler_seed": 114514}
    settings |= {"num_replicas": 1, "shuffle": True, "size": 13, "tail": "drop"}
    loader = augmented()
    assert loader.state_dict() == {"version": 1, "settings": settings, "epoch": 0, "consumed": 0}
    loader.load_state_dict({"version": 1, "settings": settings, "epoch": 2, "consumed": 1})
    assert next(iter(loader))[0] == pytest.approx((3, 0.84187639, 0.86772023, 0.9783082))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (None, "state must be a dict"),
        ({"version": 2}, "state has version 2; this release reads 1"),
        ({"version": 1, "epoch": 0}, "state lacks consumed, settings"),
        ({**numbers().state_dict(), "epoch": 7, "consumed": 5}, "state['consumed'] must be at most 4, got 5"),
        ({**numbers().state_dict(), "consumed": -1}, "state['consumed'] must be at least 0"),
        ({**numbers().state_dict(), "epoch": -1}, "state['epoch'] must be at least 0"),
        ({**numbers().state_dict(), "epoch": 1.5}, "state['epoch'] must be an integer"),
        ({**numbers().state_dict(), "settings": None}, "state['settings'] must be a dict"),
        (numbers(batch_size=2).state_dict(), "saved with batch_size=2, but this loader has batch_size=3"),
        (numbers(13).state_dict(), "saved with size=13"),
        (numbers(seed=1).state_dict(), "saved with seed=1"),
        (numbers(rank=0, world_size=2).state_dict(), "saved with num_replicas=2"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(state, message):
    loader = numbers()
    with pytest.raises(ValueError, match=re.escape(message)):
        loader.load_state_dict(state)
    assert loader.state_dict() == numbers().state_dict()


def test_a_state_from_other_buckets_is_refused():
    with pytest.raises(ValueError, match="saved with sampler_seed=1"):
        bucketed().load_state_dict(bucketed(sampler_seed=1).state_dict())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 5, "rank": 0, "world_size": 2}, "no batch: 5 items over world_size=2 leave it 2, with batch_size=3"),
        ({"size": 4, "rank": 0, "world_size": 2, "tail": "pad"}, "a rank would get no batch"),
        ({"size": 1, "rank": 0, "world_size": 2, "drop_last": False, "tail": "exact"}, "a rank would get no batch"),
        ({"size": 0}, "dataset must hold at least one item"),
        ({"world_size": 2}, "world_size=2 needs rank= too"),
        ({"rank": 1}, "rank must be below world_size=1, got 1"),
        ({"rank": -1}, "rank must be at least 0"),
        ({"world_size": 0}, "world_size must be at least 1"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"num_workers": -1}, "num_workers must be at least 0"),
        ({"prefetch_factor": 0}, "prefetch_factor must be at least 1"),
        ({"timeout": -1}, "timeout must be at least 0"),
        ({"seed": 0.5}, "seed must be an integer"),
        ({"tail": "keep"}, "tail must be one of"),
        ({"collate_fn": 3}, "collate_fn must be callable, got 3"),
        ({"batch_sampler": [[0]]}, "batch_sampler must be a BucketBatchSampler"),
        ({"rank": 0, "batch_sampler": BucketBatchSampler([1] * 12, 2, 2, 1)}, "is for rank 1 of 2, but the loader"),
        ({"batch_sampler": BucketBatchSampler([1], 2)}, "has 1 lengths, but the dataset has 12 items"),
    ],
)
def test_bad_settings_are_refused_at_once(options, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        numbers(**options)


@pytest.mark.filterwarnings("ignore:tail='drop' leaves no batch")
def test_buckets_that_leave_a_rank_without_a_batch_are_refused():
    with pytest.raises(ValueError, match="a rank would get no batch"):
        numbers(batch_sampler=BucketBatchSampler([1] * 12, 12, 2, 0, tail="drop"))


@pytest.mark.parametrize("options", [{"size": 6}, {"size": 5, "tail": "pad"}, {"size": 1, "drop_last": False}])
def test_settings_that_just_give_each_rank_a_batch_are_accepted(options):
    assert len(list(numbers(rank=1, world_size=2, **options))) == 1


@pytest.mark.parametrize("dataset", [0, "clips/", iter([1]), {1}])
def test_something_that_is_no_dataset_is_refused(dataset):
    with pytest.raises(TypeError, match="dataset must have a length and give items by index"):
        build_dataloader(dataset)


@pytest.mark.parametrize("epoch", [0, 1000, 2**40])
def test_a_loaded_place_survives_setting_its_own_epoch_however_late(epoch):
    loader, resumed = numbers(), numbers()
    loader.set_epoch(epoch)
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    resumed.set_epoch(int(str(epoch)))  # an equal number, but another object
    assert list(resumed) == list(batches)
    assert resumed.epoch == loader.epoch == epoch + 1


@pytest.mark.parametrize("chosen", [1, 7])
def test_an_epoch_chosen_during_a_pass_outlasts_the_end_of_that_pass(chosen):
    loader, fresh = numbers(), numbers()
    loader.set_epoch(3)
    for _ in loader:
        loader.set_epoch(chosen)
    fresh.set_epoch(chosen)
    assert loader.epoch == chosen
    assert list(loader) == list(fresh)


def test_without_shuffling_the_default_reads_every_item():
    assert list(build_dataloader(range(50), shuffle=False, collate_fn=list)) == [[*range(32)], [*range(32, 50)]]


class Tagged(list):
    tag = "unset"

    def __getitem__(self, index):
        return self.tag


def test_a_worker_init_fn_reaches_the_dataset():
    def tag(worker):
        dataset = torch.utils.data.get_worker_info().dataset
        dataset.tag = f"{dataset.tag} of {len(dataset)}"

    options = {"num_workers": 1, "multiprocessing_context": "fork", "worker_init_fn": tag}
    assert list(build_dataloader(Tagged([0]), batch_size=1, collate_fn=list, **options)) == [["unset of 1"]]
