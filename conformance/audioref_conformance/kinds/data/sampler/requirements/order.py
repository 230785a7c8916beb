"""The order in which a sampler yields its items."""

import itertools
from typing import Any

import numpy as np
from hypothesis import strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.driver import IndexDeal, edge_layouts, layouts, spanning_passes
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial
from audioref_conformance.kinds.data.sampling.driver import HASH_HINT, SEEDS, record_elsewhere
from audioref_conformance.kinds.data.sampling.traits import EACH_ONCE, SHUFFLING
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect, need
from audioref_conformance.traces import Trace
from audioref_conformance.traces.recording import record, record_anew

# Two fair shuffles of 20 items agree once in 2e18, far below the suite's false-alarm rate of 1e-6.
SHUFFLED_SIZES = st.integers(20, 100)
SEEDED = {"seeded": (True,), **SHUFFLING}


def _fixed_deal(trial: SamplerTrial, **layout: Any) -> IndexDeal:
    if not (trial.traits.seeded or trial.traits.sharded):
        raise NotApplicable("the subject takes no seed and serves one process, so nothing fixes its order")
    return IndexDeal(trial, **layout)


@KIND.must(given=layouts, pinned=edge_layouts, cost=2)
def deterministic(trial: SamplerTrial, **layout: Any) -> None:
    """The same arguments, epoch and global RNG state give the same order, also in another Python process.

    The quick profile doesn't start the other process.

    A run can't be repeated, and ranks that each draw their own order overlap.
    """
    first, second = (_fixed_deal(trial, **layout).shares(recorder) for recorder in (record, record_anew))
    expect(first == second, f"two samplers with the same arguments yield {brief(first)} and {brief(second)}")


@deterministic.also(pinned=lambda trial: IndexDeal(trial).unless_quick({"size": 40, "world_size": 1}))
def _is_the_same_in_another_process(trial: SamplerTrial, size: int, **layout: Any) -> None:
    deal = _fixed_deal(trial, size=size * trial.traits.batch_size, **layout)
    (here,), (there,) = deal.shares(), deal.shares(record_elsewhere)
    found = f"it yields {brief(here)}, but in another Python process {brief(there)}"
    expect(here == there, f"{found}; {HASH_HINT}")


@KIND.must(given=layouts, pinned=edge_layouts, cost=2, applies=SHUFFLING)
def ignores_global_rng(trial: SamplerTrial, **layout: Any) -> None:
    """The order doesn't depend on the state of torch's, NumPy's or Python's global RNG.

    Dropout and augmentation move those RNGs apart on each rank, so the ranks shuffle differently and overlap.
    """
    first, second = (_fixed_deal(trial, **layout).shares(global_seed=seed) for seed in (0, 1))
    expect(first == second, f"it yields {brief(first)}, but with other global seeds {brief(second)}")


@KIND.must(
    given=lambda trial: {name: values for name, values in layouts(trial).items() if name != "shuffle"},
    pinned=[{"size": 24, "world_size": 1, "seed": 0, "epoch": 1}],
    applies={"shuffles": ("optional", "never"), **EACH_ONCE},
)
@laws.ORDERED
def ordered(trial: SamplerTrial, **layout: Any) -> None:
    deal = IndexDeal(trial, shuffle=False, **layout)
    trace = deal.whole_passes(deal.dealt(), deal.size // deal.world_size)
    may_pad = trial.traits.tail in ("pad", "endless") and deal.size % deal.round_size > 0
    for ranks in trace.epochs:
        laws.ordered([epoch.items for epoch in ranks], may_pad, note="with shuffle=False")


@KIND.must(applies={**SHUFFLING, "uniform": (True,), **EACH_ONCE})
@laws.DECORRELATES
def decorrelates(trial: SamplerTrial) -> None:
    def judge(trace: Trace) -> None:
        laws.decorrelates((epoch.items for epoch in trace.ranks[0]), sort_keys={"the dataset's order": float})

    deal = IndexDeal(trial).with_steps(1024, world_size=1)
    deal.judge_new_orders(judge, deal.setup())


@KIND.must(applies={**SHUFFLING, "uniform": (True,), **EACH_ONCE})
def unbiased(trial: SamplerTrial) -> None:
    """Over many shuffles, each item is as likely at each position, and dropping doesn't always hit the same item.

    The test compares each count with its exact binomial bounds, at a false-alarm rate of 1e-6 in all.

    Items stay near their place in the list, which is often sorted by speaker or length, or are never trained on.
    """
    from scipy.special import bdtr, bdtrc

    size = -(-10 // trial.traits.batch_size) * trial.traits.batch_size
    # 6,000 shuffles expose swapping each item with any other, the classic mistake, whose bias is a quarter.
    draws = 1000 if trial.profile == "quick" else 6000
    counts = np.zeros((size, size), dtype=np.int64)
    for shuffled in _independent_orders(trial, size, draws):
        if sorted(shuffled) != list(range(size)):
            raise NotApplicable("a pass isn't a permutation: see sampler.disjoint and sampler.covers")
        counts[shuffled, range(size)] += 1
    tails = np.minimum(bdtr(counts, draws, 1 / size), bdtrc(counts - 1, draws, 1 / size))
    item, place = np.unravel_index(tails.argmin(), tails.shape)
    found = f"item {item} came at position {place} in {counts[item, place]} of {draws} shuffles"
    trial.begin(f"size={size}")
    expect(tails.min() > 0.9e-6 / (2 * size * size), f"{found}; a fair shuffle gives about {draws // size}")


def _independent_orders(trial: SamplerTrial, size: int, draws: int) -> list[list[int]]:
    deal, orders = IndexDeal(trial, size=size), []
    script = deal.script()
    for draw in range(draws):
        if draw % 50 == 0:
            trial.begin(f"size={size}, shuffle number {draw}")
            trial.seed_global_rngs(draw)
        if trial.traits.seeded:
            script = deal.of(seed=draw).script(global_seed=draw)
        orders.append([row.item for (row,) in script.setup.read(script, 0 if trial.traits.seeded else draw)][:size])
    if orders.count(orders[0]) == draws:
        raise NotApplicable("its order never changes: see sampler.seed_matters and sampler.reshuffles")
    return orders


@unbiased.also(pinned=lambda trial: [{"world_size": 3}] if trial.traits.tail == "drop" and trial.traits.sharded else [])
def _drops_any_item(trial: SamplerTrial, world_size: int) -> None:
    # A fair sampler drops a given one of 7 or more items 30 times running less than once in 1e25.
    size = 2 * world_size * trial.traits.batch_size + 1
    deal = IndexDeal(trial, size=size, world_size=world_size)
    draws = (deal.of(seed=draw, epoch=draw).shares() for draw in range(30))
    never = set(range(size)).difference(*itertools.chain(*draws))
    run = deal.trace(deal.setup(), 30)
    in_one_run = set(range(size)) - {row.item for row in run.rows}
    # A sampler whose order never moves on is built anew for each epoch.
    never = in_one_run if run.shares(-1) != run.shares(0) and any(run.shares(-1)) else never & in_one_run
    expect(not never, f"of {size} items, {brief(sorted(never))} was dropped in each of 30 epochs")


@unbiased.also(pinned=spanning_passes((7, 3)))
def _reaches_every_item(trial: SamplerTrial, size: int, world_size: int) -> None:
    # As above, for a stream that drops the tail of each pass.
    size += 6 * (trial.traits.batch_size - 1)
    deal = IndexDeal(trial, size=size, world_size=world_size)
    never = set(range(size)) - {row.item for row in deal.trace(deal.setup(), 30).rows}
    expect(not never, f"of {size} items, no rank yields {brief(sorted(never))} in 30 passes")


@KIND.should(given={"size": SHUFFLED_SIZES, "seed": SEEDS}, cost=4, applies=SEEDED)
def seed_matters(trial: SamplerTrial, size: int, seed: int) -> None:
    """Another seed gives another order.

    Runs with different seeds see the same batches, so their spread understates the real one.
    """
    deal = IndexDeal(trial, seed=seed).with_steps(size, world_size=1)
    first = deal.order()
    expect(
        first != deal.of(seed=seed + 1).order(global_seed=1), f"seeds {seed} and {seed + 1} both give {brief(first)}"
    )


@KIND.should(given={"size": SHUFFLED_SIZES, "seed": st.integers(1, 2000)}, cost=4, applies=SEEDED)
def seed_epoch_distinct(trial: SamplerTrial, size: int, seed: int) -> None:
    """No epoch of one seed repeats another epoch of a neighbouring seed, as happens with `seed + epoch`.

    Runs with seeds 1, 2, 3 see the same orders an epoch apart, so they are not independent.
    """
    deal = IndexDeal(trial, seed=seed).with_steps(size, world_size=1)
    need(deal.script().loader, "set_epoch")
    for other in (seed + 1, seed + 2):
        for epoch, other_epoch in itertools.permutations(range(3), 2):
            first = deal.of(epoch=epoch).order(global_seed=epoch)
            message = f"seed {seed}, epoch {epoch} repeats seed {other}, epoch {other_epoch}: {brief(first)}"
            expect(first != deal.of(seed=other, epoch=other_epoch).order(global_seed=other_epoch), message)
