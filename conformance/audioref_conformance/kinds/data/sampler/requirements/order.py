"""The order in which a sampler yields its items."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data import sampling
from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.reading import (
    build,
    edge_layouts,
    indices,
    layouts,
    order,
    passes,
    shards,
    spanning_passes,
    step_size,
)
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial
from audioref_conformance.kinds.data.sampling import EACH_ONCE, SEEDS, SHARDED, SHUFFLING, at_epoch
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect, need

# Two fair shuffles of 20 items agree once in 2e18, far below the suite's false-alarm rate of 1e-6.
SHUFFLED_SIZES = st.integers(20, 100)
SEEDED = {"seeded": (True,), **SHUFFLING}


def _shuffled_size(trial: SamplerTrial, size: int) -> int:
    """A size that has ``size`` units to shuffle, even if the units are batches, or each item comes four times."""
    return size * trial.traits.batch_size * (4 if trial.traits.repeats else 1)


@KIND.must(given=layouts, pinned=edge_layouts, cost=2)
def deterministic(trial: SamplerTrial, **layout: Any) -> None:
    """The same arguments, epoch and global RNG state give the same order, also in another Python process.

    The quick profile doesn't start the other process.

    A run can't be repeated, and ranks that each draw their own order overlap.
    """
    if not (trial.traits.seeded or trial.traits.sharded):
        raise NotApplicable("the subject takes no seed and serves one process, so nothing fixes its order")
    first, second = shards(trial, **layout), shards(trial, **layout)
    expect(first == second, f"two samplers with the same arguments yield {brief(first)} and {brief(second)}")


@deterministic.also(pinned=lambda trial: sampling.unless_quick(trial, {"size": 40, "world_size": 1}))
def _is_the_same_in_another_process(
    trial: SamplerTrial, size: int, world_size: int, seed: int, shuffle: bool, epoch: int
) -> None:
    if not (trial.traits.seeded or trial.traits.sharded):
        raise NotApplicable("nothing fixes its order")
    layout = size * trial.traits.batch_size, world_size, seed, shuffle, epoch
    (here,), (there,) = shards(trial, *layout), trial.elsewhere(shards, *layout)
    found = f"it yields {brief(here)}, but in another Python process {brief(there)}"
    expect(here == there, f"{found}; {sampling.HASH_HINT}")


@KIND.must(given=layouts, pinned=edge_layouts, cost=2, applies=SHUFFLING)
def ignores_global_rng(trial: SamplerTrial, **layout: Any) -> None:
    """The order doesn't depend on the state of torch's, NumPy's or Python's global RNG.

    Dropout and augmentation move those RNGs apart on each rank, so the ranks shuffle differently and overlap.
    """
    if not (trial.traits.seeded or trial.traits.sharded):
        raise NotApplicable("the subject takes no seed and serves one process, so it may use the global RNG")
    first, second = shards(trial, **layout), shards(trial, **layout, rng_seed=100)
    expect(first == second, f"it yields {brief(first)}, but with other global seeds {brief(second)}")


@KIND.must(
    given=lambda trial: {name: values for name, values in layouts(trial).items() if name != "shuffle"},
    pinned=[{"size": 24, "world_size": 1, "seed": 0, "epoch": 1}],
    applies={"shuffles": ("optional", "never"), **EACH_ONCE},
)
def ordered(trial: SamplerTrial, size: int, world_size: int, seed: int, epoch: int) -> None:
    """Without shuffling, each rank yields its items in ascending order. Padding may follow them.

    Evaluation outputs are matched to their files by position, so they get the wrong names.
    """
    all_shards = shards(trial, size, world_size, seed, False, epoch)
    for shares in passes(trial, all_shards, size, size // world_size):
        ascending = [share[: _ascending_run(share)] for share in shares]
        may_pad = trial.traits.tail in ("pad", "endless") and size % step_size(trial, world_size)
        for rank, (share, run) in enumerate(zip(shares, ascending, strict=True)):
            padding = may_pad and not set(share).difference(*ascending)
            expect(run == share or padding, f"with shuffle=False rank {rank} yields {brief(share)}")


def _ascending_run(share: list[int]) -> int:
    return next((place for place in range(1, len(share)) if share[place] < share[place - 1]), len(share))


@KIND.must(given={"size": SHUFFLED_SIZES, "seed": SEEDS}, cost=4, applies=SHUFFLING)
def reshuffles(trial: SamplerTrial, size: int, seed: int) -> None:
    """With shuffling, each epoch has a new order, and so has each pass of an endless sampler.

    The same batches come in the same order every epoch, which slows learning and invites memorising.
    """
    size = _shuffled_size(trial, size)
    sampler = build(trial, size, 1, 0, seed, True)
    if trial.traits.tail == "endless":
        laws.reshuffles(_first_passes(trial, sampler, size, 1), "pass")
        return
    epochs = [list(indices(trial, at_epoch(sampler, epoch), size)) for epoch in range(3)]
    if hasattr(sampler, "set_epoch"):
        laws.reshuffles(epochs)
    elif epochs[1] in (epochs[0], []):
        raise NotApplicable("the subject has no set_epoch; build it with a new seed for each epoch")


def _first_passes(trial: SamplerTrial, sampler: Any, size: int, world_size: int) -> list[list[int]]:
    """Of one iteration, which is all that training makes of an endless sampler: its `set_epoch` may do nothing."""
    stream, share = list(indices(trial, at_epoch(sampler, 0), size, world_size)), size // world_size
    return [stream[start : start + share] for start in range(0, len(stream), share)]


@reshuffles.also(pinned=lambda trial: [{"size": 60, "world_size": 3}] if trial.traits.sharded else [])
def _reshuffles_on_every_rank(trial: SamplerTrial, size: int, world_size: int) -> None:
    size = _shuffled_size(trial, size)
    for rank in range(world_size):
        sampler = build(trial, size, world_size, rank, 0, True)
        if trial.traits.tail == "endless":
            laws.reshuffles(_first_passes(trial, sampler, size, world_size), f"rank {rank}'s pass")
            continue
        need(sampler, "set_epoch")
        epochs = [list(indices(trial, at_epoch(sampler, epoch), size, world_size)) for epoch in range(3)]
        laws.reshuffles(epochs, f"rank {rank}'s epoch")


def _orders(trial: SamplerTrial, size: int, world_size: int) -> Iterator[list[int]]:
    """Rank 0's share of one epoch after another, or of one pass after another."""
    sampler = build(trial, size, world_size, 0, 0, True)
    if trial.traits.tail != "endless":
        return sampling.later_epochs(sampler, lambda used: indices(trial, used, size, world_size))
    stream = map(sampling.as_index, at_epoch(sampler, 0))
    return sampling.later_epochs(stream, lambda used: itertools.islice(used, size // world_size))


@KIND.must(applies={**SHUFFLING, "uniform": (True,), **EACH_ONCE})
def decorrelates(trial: SamplerTrial) -> None:
    """An item's place in one epoch doesn't predict its place in all later ones.

    It fails only if 23 epochs in a row have a correlation of 0.5 or more with the first, which for a fair shuffle of
    even two blocks happens less than once in a million runs.

    A frozen order of shards or blocks hides behind a local shuffle: each epoch meets the speakers in the same order.
    """
    size = 1024 * trial.traits.batch_size
    laws.decorrelates(_orders(trial, size, 1), sort_keys={"the dataset's order": float})


@KIND.should(applies={**SHUFFLING, **SHARDED})
def reshards(trial: SamplerTrial) -> None:
    """A rank is dealt other items in a later epoch: the dataset is shuffled before it is sharded.

    Items on different ranks never share a batch, and each rank's batch statistics are those of one fixed subset.
    """
    laws.reshards(_orders(trial, 120 * trial.traits.batch_size, 2), "rank 0's epoch")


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
    orders = []
    sampler = build(trial, size, 1, 0, 0, True)
    stream = map(sampling.as_index, sampler) if trial.traits.tail == "endless" else None
    for draw in range(draws):
        if draw % 50 == 0:
            trial.begin(f"size={size}, shuffle number {draw}")
            trial.seed_global_rngs(draw)
        if trial.traits.seeded:
            shuffled = indices(trial, at_epoch(build(trial, size, 1, 0, draw, True), 0), size)
        else:
            shuffled = stream or indices(trial, at_epoch(sampler, draw), size)
        orders.append(list(itertools.islice(shuffled, size)))
    if orders.count(orders[0]) == draws:
        raise NotApplicable("its order never changes: see sampler.seed_matters and sampler.reshuffles")
    return orders


@unbiased.also(pinned=lambda trial: [{"world_size": 3}] if trial.traits.tail == "drop" and trial.traits.sharded else [])
def _drops_any_item(trial: SamplerTrial, world_size: int) -> None:
    # A fair sampler drops a given one of 7 or more items 30 times running less than once in 1e25.
    size = 2 * step_size(trial, world_size) + 1
    draws = (shards(trial, size, world_size, draw, True, draw) for draw in range(30))
    never = set(range(size)).difference(*itertools.chain(*draws))
    samplers = [build(trial, size, world_size, rank, 0, True) for rank in range(world_size)]
    epochs = [[list(indices(trial, at_epoch(each, e), size, world_size)) for each in samplers] for e in range(30)]
    in_one_run = set(range(size)).difference(*itertools.chain(*epochs))
    # A sampler whose order never moves on is built anew for each epoch.
    never = in_one_run if epochs[-1] != epochs[0] and any(epochs[-1]) else never & in_one_run
    expect(not never, f"of {size} items, {brief(sorted(never))} was dropped in each of 30 epochs")


@unbiased.also(pinned=spanning_passes((7, 3)))
def _reaches_every_item(trial: SamplerTrial, size: int, world_size: int) -> None:
    # As above, for a stream that drops the tail of each pass.
    size += 6 * (trial.traits.batch_size - 1)
    streams = (at_epoch(build(trial, size, world_size, rank, 0, True), 0) for rank in range(world_size))
    never = set(range(size)).difference(
        *(map(sampling.as_index, itertools.islice(stream, 30 * size // world_size)) for stream in streams)
    )
    expect(not never, f"of {size} items, no rank yields {brief(sorted(never))} in 30 passes")


@KIND.should(given={"size": SHUFFLED_SIZES, "seed": SEEDS}, cost=4, applies=SEEDED)
def seed_matters(trial: SamplerTrial, size: int, seed: int) -> None:
    """Another seed gives another order.

    Runs with different seeds see the same batches, so their spread understates the real one.
    """
    size = _shuffled_size(trial, size)
    first = order(trial, size, seed)
    expect(first != order(trial, size, seed + 1), f"seeds {seed} and {seed + 1} both give {brief(first)}")


@KIND.should(given={"size": SHUFFLED_SIZES, "seed": st.integers(1, 2000)}, cost=4, applies=SEEDED)
def seed_epoch_distinct(trial: SamplerTrial, size: int, seed: int) -> None:
    """No epoch of one seed repeats another epoch of a neighbouring seed, as happens with `seed + epoch`.

    Runs with seeds 1, 2, 3 see the same orders an epoch apart, so they are not independent.
    """
    size = _shuffled_size(trial, size)
    need(build(trial, size, 1, 0, seed, True), "set_epoch")
    for other in (seed + 1, seed + 2):
        for epoch, other_epoch in itertools.permutations(range(3), 2):
            trial.seed_global_rngs(epoch)
            first = order(trial, size, seed, epoch)
            trial.seed_global_rngs(other_epoch)
            message = f"seed {seed}, epoch {epoch} repeats seed {other}, epoch {other_epoch}: {brief(first)}"
            expect(first != order(trial, size, other, other_epoch), message)
