"""The order in which a sampler yields its items."""

import itertools
from typing import Any

import numpy as np
from hypothesis import strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.driver import IndexDeal, dealing, edge_layouts, layouts, spanning_passes
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial
from audioref_conformance.kinds.data.sampling.driver import EACH_ONCE, HASH_HINT, SEEDS, SHUFFLING
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect, need

# Two fair shuffles of 20 items agree once in 2e18, far below the suite's false-alarm rate of 1e-6.
SHUFFLED_SIZES = st.integers(20, 100)
SEEDED = {"seeded": (True,), **SHUFFLING}


def _fixed_deal(trial: SamplerTrial, **layout: Any) -> IndexDeal:
    if not (trial.traits.seeded or trial.traits.sharded):
        raise NotApplicable("the subject takes no seed and serves one process, so nothing fixes its order")
    return dealing(trial, **layout)


@KIND.must(given=layouts, pinned=edge_layouts, cost=2)
def deterministic(trial: SamplerTrial, **layout: Any) -> None:
    """The same arguments, epoch and global RNG state give the same order, also in another Python process.

    The quick profile doesn't start the other process.

    A run can't be repeated, and ranks that each draw their own order overlap.
    """
    first, second = (_fixed_deal(trial, **layout).shards() for _ in range(2))
    expect(first == second, f"two samplers with the same arguments yield {brief(first)} and {brief(second)}")


@deterministic.also(pinned=lambda trial: dealing(trial).unless_quick({"size": 40, "world_size": 1}))
def _is_the_same_in_another_process(trial: SamplerTrial, size: int, **layout: Any) -> None:
    deal = _fixed_deal(trial, size=size * trial.traits.batch_size, **layout)
    (here,), (there,) = deal.shards(), deal.shards_elsewhere()
    found = f"it yields {brief(here)}, but in another Python process {brief(there)}"
    expect(here == there, f"{found}; {HASH_HINT}")


@KIND.must(given=layouts, pinned=edge_layouts, cost=2, applies=SHUFFLING)
def ignores_global_rng(trial: SamplerTrial, **layout: Any) -> None:
    """The order doesn't depend on the state of torch's, NumPy's or Python's global RNG.

    Dropout and augmentation move those RNGs apart on each rank, so the ranks shuffle differently and overlap.
    """
    first, second = (_fixed_deal(trial, **layout).shards(rng_seed) for rng_seed in (0, 100))
    expect(first == second, f"it yields {brief(first)}, but with other global seeds {brief(second)}")


@KIND.must(
    given=lambda trial: {name: values for name, values in layouts(trial).items() if name != "shuffle"},
    pinned=[{"size": 24, "world_size": 1, "seed": 0, "epoch": 1}],
    applies={"shuffles": ("optional", "never"), **EACH_ONCE},
)
@laws.ORDERED
def ordered(trial: SamplerTrial, **layout: Any) -> None:
    deal = dealing(trial, shuffle=False, **layout)
    for shares in deal.passes(deal.size // deal.world_size):
        ascending = [share[: _ascending_run(share)] for share in shares]
        may_pad = trial.traits.tail in ("pad", "endless") and deal.size % deal.round_size
        for rank, (share, run) in enumerate(zip(shares, ascending, strict=True)):
            padding = may_pad and not set(share).difference(*ascending)
            expect(run == share or padding, f"with shuffle=False rank {rank} yields {brief(share)}")


def _ascending_run(share: list[int]) -> int:
    return next((place for place in range(1, len(share)) if share[place] < share[place - 1]), len(share))


@KIND.must(applies={**SHUFFLING, "uniform": (True,), **EACH_ONCE})
@laws.DECORRELATES
def decorrelates(trial: SamplerTrial) -> None:
    orders = dealing(trial).with_steps(1024, world_size=1).changing_epochs()
    laws.decorrelates(orders, sort_keys={"the dataset's order": float})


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
    deal, orders = dealing(trial, size=size), []
    epochs = deal.epochs(deal.build(0))
    for draw in range(draws):
        if draw % 50 == 0:
            trial.begin(f"size={size}, shuffle number {draw}")
            trial.seed_global_rngs(draw)
        shuffled = next(deal.epochs(deal.of(seed=draw).build(0)) if trial.traits.seeded else epochs)
        orders.append(shuffled[:size])
    if orders.count(orders[0]) == draws:
        raise NotApplicable("its order never changes: see sampler.seed_matters and sampler.reshuffles")
    return orders


@unbiased.also(pinned=lambda trial: [{"world_size": 3}] if trial.traits.tail == "drop" and trial.traits.sharded else [])
def _drops_any_item(trial: SamplerTrial, world_size: int) -> None:
    # A fair sampler drops a given one of 7 or more items 30 times running less than once in 1e25.
    size = 2 * world_size * trial.traits.batch_size + 1
    deal = dealing(trial, size=size, world_size=world_size)
    draws = (deal.of(seed=draw, epoch=draw).shards() for draw in range(30))
    never = set(range(size)).difference(*itertools.chain(*draws))
    epochs = list(
        itertools.islice(zip(*(deal.epochs(deal.build(rank)) for rank in range(world_size)), strict=True), 30)
    )
    in_one_run = set(range(size)).difference(*itertools.chain(*epochs))
    # A sampler whose order never moves on is built anew for each epoch.
    never = in_one_run if epochs[-1] != epochs[0] and any(epochs[-1]) else never & in_one_run
    expect(not never, f"of {size} items, {brief(sorted(never))} was dropped in each of 30 epochs")


@unbiased.also(pinned=spanning_passes((7, 3)))
def _reaches_every_item(trial: SamplerTrial, size: int, world_size: int) -> None:
    # As above, for a stream that drops the tail of each pass.
    size += 6 * (trial.traits.batch_size - 1)
    deal = dealing(trial, size=size, world_size=world_size)
    streams = (deal.stream(deal.ready(rank)) for rank in range(world_size))
    never = set(range(size)).difference(*(itertools.islice(stream, 30 * size // world_size) for stream in streams))
    expect(not never, f"of {size} items, no rank yields {brief(sorted(never))} in 30 passes")


@KIND.should(given={"size": SHUFFLED_SIZES, "seed": SEEDS}, cost=4, applies=SEEDED)
def seed_matters(trial: SamplerTrial, size: int, seed: int) -> None:
    """Another seed gives another order.

    Runs with different seeds see the same batches, so their spread understates the real one.
    """
    deal = dealing(trial, seed=seed).with_steps(size, world_size=1)
    first = deal.order()
    expect(first != deal.of(seed=seed + 1).order(), f"seeds {seed} and {seed + 1} both give {brief(first)}")


@KIND.should(given={"size": SHUFFLED_SIZES, "seed": st.integers(1, 2000)}, cost=4, applies=SEEDED)
def seed_epoch_distinct(trial: SamplerTrial, size: int, seed: int) -> None:
    """No epoch of one seed repeats another epoch of a neighbouring seed, as happens with `seed + epoch`.

    Runs with seeds 1, 2, 3 see the same orders an epoch apart, so they are not independent.
    """
    deal = dealing(trial, seed=seed).with_steps(size, world_size=1)
    need(deal.build(0), "set_epoch")
    for other in (seed + 1, seed + 2):
        for epoch, other_epoch in itertools.permutations(range(3), 2):
            trial.seed_global_rngs(epoch)
            first = deal.of(epoch=epoch).order()
            trial.seed_global_rngs(other_epoch)
            message = f"seed {seed}, epoch {epoch} repeats seed {other}, epoch {other_epoch}: {brief(first)}"
            expect(first != deal.of(seed=other, epoch=other_epoch).order(), message)
