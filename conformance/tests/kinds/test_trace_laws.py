"""The laws on traces and on the spread of draws, with observations that are made by hand."""

import random

import pytest

import audioref_conformance as ac
from audioref_conformance import laws
from audioref_conformance.engine.requirement import rule_of
from audioref_conformance.traces import Epoch, Row, Source, Trace

SIZE = 48


def batched(items, size=4):
    return [items[start : start + size] for start in range(0, len(items), size)]


def trace_of(share, epochs=3, **details):
    """``share(rank, epoch)`` gives the items."""
    ranks = [[Epoch.of_items(batched(share(rank, epoch))) for epoch in range(epochs)] for rank in range(2)]
    return Trace(ranks, range(SIZE), **details)


def shuffled(seed):
    return random.Random(seed).sample(range(SIZE), SIZE)


ON_SHARES = laws.epochs_are_disjoint, laws.epochs_cover, laws.epochs_have_equal_steps, laws.epochs_reshuffle


def broken(trace, judges):
    names = set()
    for judge in judges:
        try:
            judge(trace)
        except ac.Violation:
            names.add(judge.__name__)
    return names


@pytest.mark.parametrize(
    ("share", "expected"),
    [
        (lambda rank, epoch: shuffled(epoch)[rank::2], set()),
        (lambda rank, epoch: shuffled(epoch)[::2], {"epochs_are_disjoint", "epochs_cover"}),
        (lambda rank, epoch: shuffled(epoch)[rank::2][: 24 - 4 * rank], {"epochs_have_equal_steps"}),
        (lambda rank, epoch: shuffled(0)[rank::2], {"epochs_reshuffle"}),
    ],
)
def test_each_fault_breaks_its_own_laws(share, expected):
    assert broken(trace_of(share), ON_SHARES) == expected


def test_a_few_shards_may_repeat_their_order_but_not_for_ever():
    def share(rank, epoch):
        return [*range(24 * rank + 12, 24 * rank + 24), *range(24 * rank, 24 * rank + 12)]

    with pytest.raises(ac.Skipped):
        laws.epochs_reshuffle(trace_of(share))
    with pytest.raises(ac.Violation, match="epochs 1 to 23"):
        laws.epochs_reshuffle(trace_of(share, epochs=24))


def test_a_stream_may_lose_what_its_shards_explain_and_no_more():
    trace = trace_of(lambda rank, epoch: list(range(20 * rank, 20 * rank + 20)), is_stream=True, shard_size=20)
    laws.epochs_cover(trace)
    with pytest.raises(ac.Violation, match="no rank yields 8 of the 48"):
        laws.epochs_cover(Trace(trace.ranks, trace.items, is_stream=True, shard_size=4))


def drawing(seed_of, draw, source):
    """Two ranks with two workers each, whose generators start from ``seed_of(rank, epoch, worker)``."""

    def epoch_of(rank, epoch):
        generators = [random.Random(seed_of(rank, epoch, worker)) for worker in range(2)]
        batches = enumerate(batched(shuffled(epoch)[rank::2]))
        return Epoch([[Row(item, {source: draw(generators[n % 2])}) for item in batch] for n, batch in batches])

    return Trace([[epoch_of(rank, epoch) for epoch in range(3)] for rank in range(2)], workers=2)


ON_DRAWS = laws.workers_draw_apart, laws.ranks_draw_apart, laws.epochs_draw_apart
ERRORS = random.Random(0)
MEASURED = Source("the level", error=0.2), lambda rng: rng.uniform(0, 20) + ERRORS.uniform(-0.1, 0.1)


@pytest.mark.parametrize(("source", "draw"), [(Source("the crops"), lambda rng: rng.randrange(60)), MEASURED])
@pytest.mark.parametrize(
    ("seed_of", "expected"),
    [
        ("{0} {1} {2}".format, set()),
        ("{0} {1}".format, {"workers_draw_apart"}),
        ("{1} {2}".format, {"ranks_draw_apart"}),
        ("{0} {2}".format, {"epochs_draw_apart"}),
    ],
)
def test_a_repeat_of_draws_is_put_down_to_what_the_seed_leaves_out(source, draw, seed_of, expected):
    assert broken(drawing(seed_of, draw, source), ON_DRAWS) == expected


def test_a_few_settings_prove_no_repeat():
    with pytest.raises(ac.Skipped):
        laws.ranks_draw_apart(drawing(lambda *place: 0, lambda rng: rng.randrange(3), Source("the speed")))


def test_spread_over_rows_and_places():
    rng = random.Random(0)
    for values in (2, 10, 1000):
        fair = [sorted(rng.randrange(values) for _ in range(4)) for _ in range(36)]
        laws.distinct_rows(fair, "dice")
        laws.draws_ignore_place(fair, "dice")
    for_each_batch = [[level + rng.gauss(0, 0.05) for _ in range(4)] for level in rng.sample(range(40), 36)]
    laws.draws_ignore_place(for_each_batch, "dice")
    with pytest.raises(ac.Violation, match="all get one draw from dice"):
        laws.distinct_rows(for_each_batch, "dice")
    with pytest.raises(ac.Violation, match="row for row"):
        laws.draws_ignore_place([[3, 1, 4, 9]] * 36, "dice")
    with pytest.raises(ac.Skipped):
        laws.distinct_rows([[1]] * 100, "dice")


def test_offsets_reach_both_ends():
    rng = random.Random(0)
    laws.offsets_reach_all(iter(lambda: rng.randrange(1000), None), 1000, "the noise")
    with pytest.raises(ac.Violation, match="between samples 0 and 0"):
        laws.offsets_reach_all([0] * 160, 1000, "the noise")
    with pytest.raises(ac.Skipped):
        laws.offsets_reach_all([0] * 159, 1000, "the noise")


def test_a_wording_documents_a_requirement():
    @laws.COVERS
    def covers(trial):
        """Short files may be left out."""

    rule = rule_of("kind", "must", covers)
    assert (rule.text, rule.harm) == (f"{laws.COVERS.rule} Short files may be left out.", laws.COVERS.harm)
