"""What a sampler must do."""

import itertools
from collections import Counter
from typing import Any

import numpy as np
from hypothesis import assume, strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds import sampling
from audioref_conformance.kinds.sampler.allocation import allocated_bytes
from audioref_conformance.kinds.sampler.contract import KIND
from audioref_conformance.kinds.sampler.reading import (
    ENDLESS_PASSES,
    build,
    edge_layouts,
    indices,
    layouts,
    order,
    passes,
    ready,
    shards,
    step_size,
)
from audioref_conformance.kinds.sampler.traits import SamplerTrial
from audioref_conformance.kinds.sampling import SEEDS, SHUFFLING, at_epoch
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect, must_raise, need

# Two fair shuffles of 20 items agree once in 2e18, far below the suite's false-alarm rate of 1e-6.
SHUFFLED_SIZES = st.integers(20, 100)
SHARDED = {"sharded": (True,)}
SEEDED = {"seeded": (True,), **SHUFFLING}


@KIND.must(
    given=lambda trial: layouts(trial) | {"size": st.integers(1, 7)},
    pinned=lambda trial: [case for case in edge_layouts(trial) if case["size"] < case["world_size"]],
    cost=2,
    applies=SHARDED,
    edge=True,
)
def fewer_items_than_ranks(trial: SamplerTrial, size: int, world_size: int, **layout: Any) -> None:
    """With fewer items than ranks, a sampler neither hangs nor crashes. It may refuse the dataset when it is built.

    A small validation set, or the last shard of a corpus, stops a run on many GPUs.
    """
    assume(size < world_size)
    shards(trial, size, world_size, **layout)


@KIND.must(given=layouts, pinned=edge_layouts)
def in_range(trial: SamplerTrial, size: int, **layout: Any) -> None:
    """Every index is an integer from 0 to size − 1.

    An index past the end crashes the run late in an epoch, and a negative one silently reads another item.
    """
    for rank, shard in enumerate(shards(trial, size, **layout)):
        outside = [index for index in shard if not 0 <= index < size]
        expect(not outside, f"rank {rank} yields {brief(outside)}, outside 0…{size - 1}")


@KIND.must(given=layouts, pinned=edge_layouts)
def disjoint(trial: SamplerTrial, size: int, world_size: int, **layout: Any) -> None:
    """Within a pass, no item comes twice on any rank or ranks, beyond the repeats that padding needs.

    Repeated items weigh double, and ranks that overlap waste their GPUs on the same data.
    """
    allowed = -size % step_size(trial, world_size) if trial.traits.tail in ("pad", "endless") else 0
    steps = size // step_size(trial, world_size) * trial.traits.batch_size
    for number, shares in enumerate(passes(trial, shards(trial, size, world_size, **layout), size, steps)):
        where = f"in pass {number}, where" if number else "and"
        laws.disjoint(shares, allowed, note=f"{where} tail={trial.traits.tail!r} needs {allowed}")


def _spanning_passes(*cases: tuple[int, int]) -> Any:
    """Inputs for a sharded, endless sampler, with ranks that don't divide the dataset."""
    pinned = [{"size": size, "world_size": world_size} for size, world_size in cases]
    return lambda trial: pinned * (trial.traits.tail == "endless" and trial.traits.sharded)


@disjoint.also(pinned=_spanning_passes((301, 3), (302, 4)))
def _stays_disjoint_in_later_passes(trial: SamplerTrial, size: int, world_size: int) -> None:
    size += 300 * (trial.traits.batch_size - 1)
    counts = Counter(itertools.chain(*shards(trial, size, world_size, 0, sampling.usual_shuffle(trial), 0)))
    # Wherever its passes begin, each may pad by a step, or drop one and so reach a step further into the next.
    allowed = 2 * ENDLESS_PASSES * step_size(trial, world_size)
    excess = sum(max(0, count - ENDLESS_PASSES) for count in counts.values())
    item, most = counts.most_common(1)[0] if counts else (0, 0)
    found = f"in {ENDLESS_PASSES} passes item {item} comes {most} times"
    expect(excess <= allowed, f"{found}; {excess} repeats in all, where the ends of passes explain {allowed}")


@KIND.must(given=layouts, pinned=edge_layouts)
def covers(trial: SamplerTrial, size: int, world_size: int, **layout: Any) -> None:
    """Within a pass, the ranks together yield every item, but for the remainder that dropping leaves out.

    The model never trains on the missing items, and an evaluation scores another set than it claims to.
    """
    allowed = size % step_size(trial, world_size) if trial.traits.tail in ("drop", "endless") else 0
    for shares in passes(trial, shards(trial, size, world_size, **layout), size, -(-size // world_size)):
        laws.covers(shares, range(size), allowed, note=f"tail={trial.traits.tail!r} may leave out {allowed}")


@KIND.must(given=layouts, pinned=edge_layouts, applies={"tail": ("pad", "drop"), **SHARDED})
def equal_steps(trial: SamplerTrial, **layout: Any) -> None:
    """Every rank yields as many indices.

    Ranks that take different numbers of steps hang in the last all-reduce.
    """
    laws.equal_steps(shards(trial, **layout), "indices")


@KIND.must(given=layouts, pinned=edge_layouts, applies={"tail": ("pad", "drop", "exact")})
def length(trial: SamplerTrial, size: int, world_size: int, seed: int, shuffle: bool, epoch: int) -> None:
    """`len(sampler)` is the number of indices that it yields.

    Learning-rate schedules and evaluation means are computed from the length, so they come out wrong.
    """
    for rank in range(world_size):
        sampler = ready(trial, size, world_size, rank, seed, shuffle, epoch)
        need(sampler, "__len__")
        try:
            claimed = len(sampler)
        except NotImplementedError:
            raise NotApplicable("the subject's __len__ is not implemented") from None
        count = len(list(indices(trial, sampler, size, world_size)))
        expect(claimed == count, f"rank {rank} has length {claimed} but yields {count} indices")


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
    applies={"shuffles": ("optional", "never")},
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
    size *= trial.traits.batch_size
    sampler = build(trial, size, 1, 0, seed, True)
    epochs = [list(indices(trial, at_epoch(sampler, epoch), size)) for epoch in range(3)]
    if trial.traits.tail == "endless":
        laws.reshuffles([epochs[0][start : start + size] for start in range(0, len(epochs[0]), size)], "pass")
    if hasattr(sampler, "set_epoch"):
        laws.reshuffles(epochs)
    elif trial.traits.tail != "endless" and epochs[1] in (epochs[0], []):
        raise NotApplicable("the subject has no set_epoch; build it with a new seed for each epoch")


@reshuffles.also(pinned=lambda trial: [{"size": 60, "world_size": 3}] * trial.traits.sharded)
def _reshuffles_on_every_rank(trial: SamplerTrial, size: int, world_size: int) -> None:
    size *= trial.traits.batch_size
    for rank in range(world_size):
        sampler = build(trial, size, world_size, rank, 0, True)
        need(sampler, "set_epoch")
        epochs = [list(indices(trial, at_epoch(sampler, epoch), size, world_size)) for epoch in range(3)]
        laws.reshuffles(epochs, f"rank {rank}'s epoch")


@KIND.must(applies={**SHUFFLING, "uniform": (True,)})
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


@unbiased.also(pinned=lambda trial: [{"world_size": 3}] * (trial.traits.tail == "drop" and trial.traits.sharded))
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


@unbiased.also(pinned=_spanning_passes((7, 3)))
def _reaches_every_item(trial: SamplerTrial, size: int, world_size: int) -> None:
    # As above, for a stream that drops the tail of each pass.
    size += 6 * (trial.traits.batch_size - 1)
    streams = (at_epoch(build(trial, size, world_size, rank, 0, True), 0) for rank in range(world_size))
    never = set(range(size)).difference(
        *(map(sampling.as_index, itertools.islice(stream, 30 * size // world_size)) for stream in streams)
    )
    expect(not never, f"of {size} items, no rank yields {brief(sorted(never))} in 30 passes")


def _resume_cases(stops: st.SearchStrategy[list[int]]) -> Any:
    return lambda trial: layouts(trial) | {"size": st.integers(1, 60), "stops": stops}


def _resume_edges(*stops: int) -> Any:
    cases = [{"size": 24, "world_size": ranks, "epoch": 3, "stops": list(stops)} for ranks in (1, 2)]
    # An endless sampler also stops in its second pass, and where a step spans two.
    later = [{"size": 7, "world_size": ranks, "stops": [stops[0] + 6 // ranks, *stops[1:]]} for ranks in (1, 2)]
    return lambda trial: sampling.suiting(trial, cases + later * (trial.traits.tail == "endless"))


@KIND.must(given=_resume_cases(st.tuples(st.integers(1, 12)).map(list)), pinned=_resume_edges(5))
def resumes(
    trial: SamplerTrial, size: int, world_size: int, seed: int, shuffle: bool, epoch: int, stops: list[int]
) -> None:
    """A new sampler that loads a `state_dict` goes on as the old one would have, also after a second restart.

    The state must hold the epoch: `set_epoch` is not called again before the interrupted epoch ends.

    After each restart, some items are trained on twice and others not at all.
    """
    sampling.expect_resumes(
        trial,
        lambda: build(trial, size, world_size, world_size - 1, seed, shuffle),
        lambda sampler: indices(trial, sampler, size, world_size),
        epoch,
        stops,
        endless=trial.traits.tail == "endless",
    )


resumes.also(given=_resume_cases(st.lists(st.integers(1, 6), min_size=2, max_size=3)), pinned=_resume_edges(3, 4))(
    resumes.parts[0].body
)


@KIND.must(
    pinned=lambda trial: [{"size": 2, "world_size": 1}] + [{"size": 3, "world_size": 2}] * trial.traits.sharded,
    applies={"tail": ("endless",)},
)
def endless(trial: SamplerTrial, size: int, world_size: int) -> None:
    """An endless sampler is still going after 10,000 passes over a small dataset (2,000 at the quick profile).

    Training on a small dataset stops early, or crashes with StopIteration, days into the run.
    """
    size *= trial.traits.batch_size
    wanted = (2000 if trial.profile == "quick" else 10_000) * size // world_size + size
    sampler = at_epoch(build(trial, size, world_size, 0, 0, sampling.usual_shuffle(trial)), 0)
    count = sum(1 for _ in itertools.islice(sampler, wanted))
    expect(count == wanted, f"it ends after {count} indices, about {count * world_size // size} passes")


@KIND.should(pinned=[{"size": 1000}], applies={"tail": ("endless",)})
def lazy(trial: SamplerTrial, size: int) -> None:
    """An endless sampler gives its first index without building many passes first.

    Start-up takes many seconds and gigabytes on every rank: 1,000 passes over 100,000 items are 100 million ints.
    """
    shuffle = sampling.usual_shuffle(trial)
    spent = allocated_bytes(lambda: next(iter(at_epoch(trial.call(size, 1, 0, 0, shuffle), 0)), None))
    # A few copies of one pass take under 200 bytes an item, and 1,000 passes at least 4,000.
    expect(spent <= 2000 * size, f"it allocates {spent / size:,.0f} bytes per item before its first index")


@KIND.should(given={"size": SHUFFLED_SIZES, "seed": SEEDS}, cost=4, applies=SEEDED)
def seed_matters(trial: SamplerTrial, size: int, seed: int) -> None:
    """Another seed gives another order.

    Runs with different seeds see the same batches, so their spread understates the real one.
    """
    size *= trial.traits.batch_size
    first = order(trial, size, seed)
    expect(first != order(trial, size, seed + 1), f"seeds {seed} and {seed + 1} both give {brief(first)}")


@KIND.should(given={"size": SHUFFLED_SIZES, "seed": st.integers(1, 2000)}, cost=4, applies=SEEDED)
def seed_epoch_distinct(trial: SamplerTrial, size: int, seed: int) -> None:
    """No epoch of one seed repeats another epoch of a neighbouring seed, as happens with `seed + epoch`.

    Runs with seeds 1, 2, 3 see the same orders an epoch apart, so they are not independent.
    """
    size *= trial.traits.batch_size
    need(build(trial, size, 1, 0, seed, True), "set_epoch")
    for other in (seed + 1, seed + 2):
        for epoch, other_epoch in itertools.permutations(range(3), 2):
            trial.seed_global_rngs(epoch)
            first = order(trial, size, seed, epoch)
            trial.seed_global_rngs(other_epoch)
            message = f"seed {seed}, epoch {epoch} repeats seed {other}, epoch {other_epoch}: {brief(first)}"
            expect(first != order(trial, size, other, other_epoch), message)


@KIND.should(given={"world_size": st.integers(1, 8), "beyond": st.integers(0, 2)}, cost=4, applies=SHARDED)
def rejects_bad_rank(trial: SamplerTrial, world_size: int, beyond: int) -> None:
    """A rank at or above the world size raises, at the latest when the first index is asked for.

    A global rank passed with a per-node world size silently trains on another rank's data, or on none.
    """
    rank = world_size + beyond
    with must_raise(f"rank={rank} is accepted with world_size={world_size}"):
        next(iter(trial.call(24 * step_size(trial, world_size), world_size, rank, 0, sampling.usual_shuffle(trial))), 0)
