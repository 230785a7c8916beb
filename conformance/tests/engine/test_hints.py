"""A wrongly declared trait on sound code draws a hint that names the right value."""

import pytest

from audioref_conformance.engine import probing

SAMPLER = """
    @ac.sampler(tail={declared!r})
    def s(size, world_size, rank, seed, shuffle):
        if {actual!r} == "endless":
            return audioref.EndlessDistributedSampler(range(size), world_size, rank, shuffle, seed)
        return audioref.ShardedSampler(range(size), world_size, rank, shuffle, seed, {actual!r})
"""
BY_BLOCKS = """
    import random

    @ac.sampler(sharded=False)
    def s(size, world_size, rank, seed, shuffle):
        blocks, rng = [range(start, min(size, start + 5)) for start in range(0, size, 5)], random.Random(seed)
        return [index for block in blocks for index in (rng.sample(block, len(block)) if shuffle else block)]
"""
SUMMED = """
    @ac.batch_sampler(sharded=False, shuffles="never")
    def s(lengths, budget, *_):
        batches = [[]]
        for index, length in enumerate(lengths):
            if sum(lengths[each] for each in batches[-1]) + length > budget:
                batches.append([])
            batches[-1].append(index)
        return batches
"""
UNBOUNDED = """
    @ac.accumulator()
    def s(size):
        return audioref.InfStorageLossAccumulator()
"""
COSINE = """
    @ac.codebook_search()
    def s(x, codebook):
        return (x.double() @ (codebook.double() / codebook.double().norm(dim=1, keepdim=True)).T).argmax(1)
"""
CONTEXT = """
    import torch

    @ac.crop_collater()
    def s(frames, hop):
        def collate(items):
            usable = [item for item in items if len(item["mel"]) >= frames + 4]
            crops = [(item, int(torch.randint(2, len(item["mel"]) - frames - 1, ()))) for item in usable]
            wavs = [item["wav"][None, at * hop : (at + frames) * hop] for item, at in crops]
            mels = [item["mel"][at - 2 : at + frames + 2].T for item, at in crops]
            return {"wavs": torch.stack(wavs), "mels": torch.stack(mels)} if crops else None
        return collate
"""
ASKS_THE_GROUP = """
    from torch.utils.data import DataLoader, DistributedSampler
    import torch.distributed as dist

    @ac.loader()
    def s(dataset, rank, world_size, batch_size, num_workers):
        sampler = DistributedSampler(dataset) if {} else None
        return DataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers)
"""


@pytest.fixture
def hints(write, verdicts, session, monkeypatch):
    # The time allowed for hints would make these timed tests.
    monkeypatch.setattr(session, "start_up_seconds", 600)

    def check(source, requirement_id):
        result = verdicts(write("t.py", source), only=[requirement_id])["s"][requirement_id]
        assert result.status in ("fail", "error")
        return result.hint

    return check


@pytest.mark.parametrize(
    ("declared", "actual", "requirement"),
    [
        ("pad", "drop", "covers"),
        ("pad", "endless", "disjoint"),
        ("drop", "pad", "disjoint"),
        ("exact", "drop", "covers"),
    ],
)
def test_the_right_tail_is_named(declared, actual, requirement, hints):
    hint = hints(SAMPLER.format(declared=declared, actual=actual), f"sampler.{requirement}")
    assert hint.startswith(f"passes with tail={actual!r}")


@pytest.mark.parametrize(
    ("source", "requirement_id", "hint"),
    [
        (SUMMED, "batch_sampler.within_budget", "budget='summed'"),
        (UNBOUNDED, "accumulator.mean", "bounded=False"),
        (COSINE, "codebook_search.nearest", "metric='cosine'"),
        (CONTEXT, "crop_collater.aligned", "context=2"),
        (ASKS_THE_GROUP.format("True"), "loader.disjoint", "process_group=True"),
        (ASKS_THE_GROUP.format("dist.is_initialized()"), "loader.disjoint", "process_group=True"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_the_right_value_is_named(source, requirement_id, hint, hints):
    assert hints(source, requirement_id).startswith(f"passes with {hint}")


@pytest.mark.parametrize(
    ("source", "requirement_id"),
    [(BY_BLOCKS, "sampler.unbiased"), (SAMPLER.format(declared="pad", actual="exact"), "sampler.equal_steps")],
    ids=["uniform", "tail"],
)
def test_a_trait_that_only_turns_the_check_off_is_no_hint(source, requirement_id, hints):
    assert hints(source, requirement_id) == ""


@pytest.mark.parametrize(("decay", "start"), [(0.98, "value"), (0.7, "0")])
def test_a_meters_decay_is_measured_and_named_once(decay, start, write, verdicts, session, monkeypatch):
    monkeypatch.setattr(session, "start_up_seconds", 600)
    source = f"""
        @ac.accumulator(histograms=False, prefix="")
        class s(dict):
            def __init__(self, size): pass
            def as_dict(self): return dict(self)
            def add_loss(self, name, value):
                self[name] = {decay} * float(self.get(name, {start})) + (1 - {decay}) * float(value)
    """
    report = verdicts(write("t.py", source), only=["accumulator.mean", "accumulator.accepts_numbers"])["s"]
    assert [result.hint for result in report.failures] == [f"it is an exponential average: declare decay={decay}", ""]


def test_a_bug_that_no_trait_explains_gets_no_hint(verdicts):
    report = verdicts("faults:sampler", ["sampler.disjoint", "sampler.covers"], ["SeedsEachRank"])["SeedsEachRank"]
    assert [(result.status, result.hint) for result in report] == [("fail", "")] * 2


def test_a_passing_subject_is_not_probed(verdicts, monkeypatch):
    monkeypatch.delattr(probing._Prober, "_run")
    assert verdicts("reference:sampler", ["sampler.covers"], ["sharded_sampler_pad"])["sharded_sampler_pad"]
