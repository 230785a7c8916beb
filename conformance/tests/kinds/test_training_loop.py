"""The one training loop of ``loader`` and ``pipeline``: both judge alike, and only the user's code decides."""

import pytest

import audioref_conformance as ac

HEADER = """
import itertools, multiprocessing, random, time
import numpy as np, torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, get_worker_info
import audioref_conformance as ac
from audioref_conformance.kinds.data.file_items.plain import TRAITS
from audioref_conformance.kinds.data.pipeline.faults import over_random_crops
from audioref_conformance.kinds.data.training_loop.faults import *

class Stream(IterableDataset):
    def __init__(self, items, rank, world_size):
        self.items, self.sampler = items, DistributedSampler(items, world_size, rank)

    def indices(self):
        return list(self.sampler)

    def __iter__(self):
        worker = get_worker_info()
        return (self.items[index] for index in self.indices()[worker and worker.id :: worker and worker.num_workers])

class TwoThirds(Stream):
    def indices(self):
        return list(self.sampler)[: len(self.items) * 17 // 25 // self.sampler.num_replicas]

def streaming(stream):
    return lambda items, rank, ranks, size, workers: DataLoader(stream(items, rank, ranks), size, num_workers=workers)
"""
BOTH = """
@ac.loader({traits})
def as_loader(*arguments):
    return {build}(*arguments)

as_pipeline = ac.pipeline(over_random_crops({build}), **TRAITS, {traits})
"""
LOADERS_NAMES = {"distinct_randomness": "distinct_workers"}


@pytest.fixture
def check(verdicts, tmp_path):
    def results(source, only=(), **settings):
        (target := tmp_path / "my_targets.py").write_text(HEADER + source)
        reports = verdicts(target, only, hints=False, shrink=False, **settings).values()
        return {result.id: result for report in reports for result in report}

    return results


def test_a_pipeline_has_every_requirement_of_a_loader_in_the_same_words():
    for id_, requirement in ac.loader.requirements.items():
        name = id_.removeprefix("loader.")
        own, other = requirement.rule, ac.pipeline.requirements[f"pipeline.{LOADERS_NAMES.get(name, name)}"].rule
        assert (own.level, own.text, own.harm) == (other.level, other.text, other.harm)


@pytest.mark.parametrize(
    ("build", "traits", "failures"),
    [
        ("streaming(Stream)", "", set()),
        ("streaming(TwoThirds)", "", {"covers", "rejects_empty"}),
        ("torch_loader", "calls_set_epoch=False, global_seed='shared'", {"reshuffles", "distinct_ranks"}),
    ],
)
def test_the_same_code_gets_the_same_verdicts_as_a_loader_and_as_a_pipeline(build, traits, failures, check):
    results = check(BOTH.format(build=build, traits=traits))
    names = [id_.removeprefix("loader.") for id_ in ac.loader.requirements]
    as_loader = {name: results[f"loader.{name}"].status for name in names}
    assert as_loader == {name: results[f"pipeline.{LOADERS_NAMES.get(name, name)}"].status for name in names}
    assert {name for name, status in as_loader.items() if status in ("fail", "error")} == failures


@pytest.mark.parametrize(
    ("traits", "status"),
    [("", "fail"), ("seeds_workers=True", "pass"), ("seeds_workers=True, num_workers=0", "fail")],
)
def test_a_trainer_that_seeds_its_workers_parts_ranks_that_were_seeded_alike(traits, status, check):
    results = check(f"subject = ac.loader(torch_loader, global_seed='shared', {traits})", ["loader.distinct_ranks"])
    assert results["loader.distinct_ranks"].status == status


def test_an_epoch_is_not_cut_short_by_the_clock(check):
    source = """
def slow(*arguments):
    for batch in torch_loader(*arguments):
        real = time.monotonic
        time.monotonic = lambda: real() + 60
        yield batch

subject = ac.pipeline(over_random_crops(slow), sharded=False, num_workers=0, **TRAITS)
"""
    assert check(source, ["pipeline.covers"])["pipeline.covers"].status == "pass"


def test_a_script_that_chooses_spawn_gets_workers_that_are_not_its_forks(check):
    source = """
multiprocessing.set_start_method("spawn", force=True)
subject = ac.loader(SettingsInAGlobal, tail="drop", sharded=False)
"""
    result = check(source, ["loader.covers"], timeout=120)["loader.covers"]
    assert (result.status, result.example) == ("fail", "169 items, world_size=1, num_workers=2")


def test_the_time_that_the_fork_server_takes_to_start_is_not_the_subjects(check, monkeypatch):
    monkeypatch.setattr("os.getloadavg", lambda: (0, 0, 0))
    source = """
import multiprocessing.forkserver as forkserver
start, delays = forkserver._forkserver.ensure_running, [6]
forkserver._forkserver.ensure_running = lambda: (time.sleep(delays.pop() if delays else 0), start())
subject = ac.loader(torch_loader)
"""
    assert check(source, ["loader.spawns"], timeout=5, profile="default")["loader.spawns"].status == "pass"


@pytest.mark.parametrize("later", ["None", "[torch.full((4, 4), torch.nan)]", "[7]"])
def test_malformed_output_after_the_first_call_is_a_failure(later, check):
    source = f"""
@ac.loader()
def subject(items, rank, ranks, *more):
    return {later} if ranks > 1 else torch_loader(items, 0, 1, *more)
"""
    assert check(source, ["loader.covers"])["loader.covers"].status == "fail"


@pytest.mark.parametrize("builds_together", ["", "torch.distributed.barrier()"])
def test_real_ranks_build_in_turn_however_long_that_takes(builds_together, check, tmp_path):
    """The clock runs fast, so that rank 0 seems to take five seconds."""
    source = f"""
import os
real = time.monotonic

@ac.loader(process_group=True, num_workers=0)
def subject(*arguments):
    if torch.distributed.is_initialized():
        time.monotonic = lambda: 25 * real()
        os.mkdir({str(tmp_path / "manifest")!r})
        time.sleep(0.2 * (arguments[1] == 0))
        os.rmdir({str(tmp_path / "manifest")!r})
        {builds_together}
    return torch_loader(*arguments)
"""
    results = check(source, ["loader.equal_steps", "loader.rejects_empty"], timeout=600)
    assert [result.status for result in results.values()] == ["pass", "pass"]


def test_a_dataset_whose_class_is_the_adapter_is_sent_to_the_workers_that_its_script_chooses(check):
    source = """
from audioref_conformance.kinds.data.file_items.plain import PlainDataset
multiprocessing.set_start_method("spawn", force=True)
SETTINGS = {"first": 1}

@ac.dataset(**TRAITS)
class Shifted(PlainDataset):
    def __init__(self, paths):
        SETTINGS["first"] = 0
        super().__init__(paths)

    def decode(self, index):
        return super().decode(index - SETTINGS["first"])
"""
    result = check(source, ["dataset.worker_safe"], timeout=120)["dataset.worker_safe"]
    assert (result.status, result.example) == ("fail", "12 files, num_workers=2, started by forkserver")
    assert "but holds the audio of" in result.message
