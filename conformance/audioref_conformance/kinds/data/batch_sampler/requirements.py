"""What a batch sampler must do."""

import functools
import itertools
from typing import Any

from hypothesis import strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data import sampling
from audioref_conformance.kinds.data.batch_sampler.contract import KIND, budget_for, length_range
from audioref_conformance.kinds.data.batch_sampler.reading import (
    awkward_layouts,
    batches,
    build,
    cost,
    edge_layouts,
    layouts,
    shards,
    spread,
    tail_allowance,
)
from audioref_conformance.kinds.data.batch_sampler.traits import BatchSamplerTrial
from audioref_conformance.kinds.data.restarting import Restarts, expect_second_iter_harmless
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect, need


def _items(all_shards: list[list[list[int]]], size: int) -> list[list[int]]:
    """Each rank's items, out of their batches."""
    shares = [[index for batch in shard for index in batch] for shard in all_shards]
    outside = sorted({index for share in shares for index in share if not 0 <= index < size})
    expect(not outside, f"it yields {brief(outside)}, outside 0…{size - 1}")
    return shares


def _tail(trial: BatchSamplerTrial, tail: str, lengths: list[int], room: int, world_size: int) -> dict[str, Any]:
    """For a law: how much may be repeated (``pad``) or left out (``drop``), and how items count towards that."""
    allowed = tail_allowance(trial, budget_for(trial, lengths, room), world_size) if trial.traits.tail == tail else 0
    return {"allowed": allowed, "weigh": lambda items: cost(trial, [lengths[item] for item in items], "summed")}


@KIND.must(
    pinned=lambda trial: sampling.suiting(
        trial, [{"lengths": spread(trial, size), "room": 2, "world_size": n} for size, n in ((1, 2), (1, 4), (3, 4))]
    ),
    applies={"sharded": (True,)},
    edge=True,
)
def fewer_items_than_ranks(trial: BatchSamplerTrial, **layout: Any) -> None:
    """With fewer items than ranks, a sampler neither hangs nor crashes. It may refuse the dataset when it is built.

    A small validation set, or the last shard of a corpus, stops a run on many GPUs.
    """
    shards(trial, **layout)


@KIND.must(given=layouts, pinned=edge_layouts, cost=2, applies=sampling.EACH_ONCE)
def disjoint(trial: BatchSamplerTrial, lengths: list[int], room: int, world_size: int, **layout: Any) -> None:
    """No item comes twice in an epoch, on any rank or ranks. Padding may repeat one step's worth in each bucket.

    Except at the quick profile, one case has its ranks in two Python processes.

    Repeated items weigh double, and ranks that overlap waste their GPUs on the same data.
    """
    shares = _items(shards(trial, lengths, room, world_size, **layout), len(lengths))
    note = f"more than tail={trial.traits.tail!r} needs{_buckets_hint(trial, 'pad')}"
    laws.disjoint(shares, **_tail(trial, "pad", lengths, room, world_size), note=note)


@disjoint.also(pinned=lambda trial: sampling.unless_quick(trial, edge_layouts(trial)[0] | {"world_size": 2}))
def _stays_disjoint_across_processes(
    trial: BatchSamplerTrial, lengths: list[int], room: int, world_size: int, seed: int, shuffle: bool, epoch: int
) -> None:
    layout = lengths, room, world_size, seed, shuffle, epoch
    here, there = shards(trial, *layout), trial.elsewhere(shards, *layout)
    note = f"with a Python process for each rank; {sampling.HASH_HINT}"
    laws.disjoint(
        _items([here[0], there[1]], len(lengths)), **_tail(trial, "pad", lengths, room, world_size), note=note
    )


@KIND.must(given=layouts, pinned=edge_layouts, cost=2, applies=sampling.EACH_ONCE)
def covers(trial: BatchSamplerTrial, lengths: list[int], room: int, world_size: int, **layout: Any) -> None:
    """Every item of a length that it keeps is in some batch. Dropping may leave out one step's worth in each bucket.

    The model never trains on the missing items, which are often all the longest or all the shortest.
    """
    shares = _items(shards(trial, lengths, room, world_size, **layout), len(lengths))
    note = f"that is more than tail={trial.traits.tail!r} may leave out{_buckets_hint(trial, 'drop')}"
    laws.covers(shares, range(len(lengths)), **_tail(trial, "drop", lengths, room, world_size), note=note)


@KIND.hint("disjoint", "covers")
def _repeats_on_purpose(trial: BatchSamplerTrial) -> str | None:
    layout = edge_layouts(trial)[0]
    (items,) = _items(shards(trial, **layout), len(layout["lengths"]))
    # Far more than padding explains: as many draws with replacement as there are items repeat over a third.
    return sampling.REPEATS_HINT if len(set(items)) < 0.75 * len(items) else None


@KIND.must(applies={"repeats": (True,), **sampling.SHARDED})
def ranks_differ(trial: BatchSamplerTrial) -> None:
    """Where items repeat on purpose, the ranks still don't all yield the same batches.

    A weighted sampler with one seed and no sharding gives every GPU the same batch, so eight train as one.
    """
    laws.ranks_differ(shards(trial, spread(trial, 640), 3, 8, 0, sampling.usual_shuffle(trial), 0))


def _buckets_hint(trial: BatchSamplerTrial, tail: str) -> str:
    applies = trial.traits.tail == tail and trial.traits.buckets == 1
    return f" (if it has to {tail} each bucket apart, declare buckets=N)" if applies else ""


@KIND.must(given=layouts, pinned=edge_layouts, cost=2, applies={"tail": ("pad", "drop"), "sharded": (True,)})
def equal_steps(trial: BatchSamplerTrial, **layout: Any) -> None:
    """Every rank yields as many batches.

    Ranks that take different numbers of steps hang in the last all-reduce.
    """
    laws.equal_steps(shards(trial, **layout))


@KIND.must(given=layouts, pinned=edge_layouts, cost=2)
def within_budget(trial: BatchSamplerTrial, lengths: list[int], room: int, **layout: Any) -> None:
    """No batch exceeds the budget, counted as the subject declares. Every single item fits in it.

    One batch too large runs the GPU out of memory, hours into the run.
    """
    budget = budget_for(trial, lengths, room)
    for batch in (batch for shard in shards(trial, lengths, room, **layout) for batch in shard):
        own = [lengths[item] for item in batch if 0 <= item < len(lengths)]
        spent = cost(trial, own, trial.traits.budget)
        unit = "items" if trial.traits.budget == "items" else f"{trial.traits.budget} frames"
        expect(spent <= budget, f"a batch of lengths {brief(own)} takes {spent} {unit}; the budget is {budget}")


@KIND.must(given=layouts, pinned=awkward_layouts, cost=2)
def any_lengths(trial: BatchSamplerTrial, **layout: Any) -> None:
    """Any set of lengths gives batches that aren't empty: all equal, two far apart, or none in some bucket.

    It may refuse at once a dataset with fewer items than ranks times buckets.

    A new dataset or a small validation set crashes the run, or an empty batch crashes the collater.
    """
    for rank, shard in enumerate(shards(trial, **layout)):
        expect(all(shard), f"rank {rank} yields an empty batch: {brief(shard)}")


def _restarts(
    trial: BatchSamplerTrial, lengths: list[int], room: int, world_size: int, seed: int, shuffle: bool, epoch: int
) -> Restarts:
    rebuild = functools.partial(build, trial, lengths, room, world_size, world_size - 1, seed, shuffle)
    return Restarts(trial, rebuild, lambda sampler: batches(sampler, len(lengths)), epoch)


def _offset_edges(trial: BatchSamplerTrial) -> list[dict[str, Any]]:
    return [case | {"offset": 3} for case in edge_layouts(trial)[:2]]


def _resume_edges(trial: BatchSamplerTrial) -> list[dict[str, Any]]:
    return [case | {"stops": stops} for stops in ([2], [1, 2]) for case in edge_layouts(trial)[:2]]


@KIND.must(
    given=lambda trial: layouts(trial) | {"stops": st.lists(st.integers(1, 4), min_size=1, max_size=2)},
    pinned=_resume_edges,
    cost=3,
)
def resumes(trial: BatchSamplerTrial, stops: list[int], **layout: Any) -> None:
    """A new sampler that loads a `state_dict` goes on as the old one would have, also after a second restart.

    The state must hold the epoch: `set_epoch` is not called again before the interrupted epoch ends.

    After each restart, some items are trained on twice and others not at all.
    """
    _restarts(trial, **layout).from_state(stops)


@KIND.must(given=lambda trial: layouts(trial) | {"offset": st.integers(1, 4)}, pinned=_offset_edges, cost=4)
def resumes_by_offset(trial: BatchSamplerTrial, offset: int, **layout: Any) -> None:
    """A sampler that is told how many batches of an epoch this rank has had goes on with the rest.

    It applies if the adapter has two more parameters, `epoch=0, offset=0`. It then sets that epoch itself.

    After each restart, some items are trained on twice and others not at all.
    """
    _restarts(trial, **layout).from_offset(offset)


@KIND.should(pinned=_offset_edges)
def offset_holds_once(trial: BatchSamplerTrial, offset: int, **layout: Any) -> None:
    """An offset holds for its own epoch alone: after the next `set_epoch`, the epoch is whole.

    Unless the training loop clears the offset, every later epoch lacks as many items as were skipped once.
    """
    _restarts(trial, **layout).after_offset(offset)


@KIND.must(pinned=_offset_edges)
def resumes_under_workers(trial: BatchSamplerTrial, offset: int, **layout: Any) -> None:
    """Resuming, from a state or an offset, survives a second call of `iter()`.

    A DataLoader with workers calls `iter()` on its batch sampler twice, and drops the first iterator unused.

    The first iterator uses up the saved position, so with workers each restart replays the epoch from its start.
    """
    expect_second_iter_harmless(_restarts(trial, **layout), lambda restarts: restarts.from_state([offset]))


@resumes_under_workers.also(pinned=_offset_edges)
def _offset_under_workers(trial: BatchSamplerTrial, offset: int, **layout: Any) -> None:
    expect_second_iter_harmless(_restarts(trial, **layout), lambda restarts: restarts.from_offset(offset))


def _shuffling_rank(trial: BatchSamplerTrial, world_size: int) -> tuple[Any, int]:
    """The last rank's sampler, with at least 20 batches to shuffle, and the number of items."""
    lengths = spread(trial, 200 * world_size)
    return build(trial, lengths, 3, world_size, world_size - 1, 0, True), len(lengths)


@KIND.must(
    pinned=lambda trial: [{"world_size": ranks} for ranks in ((1, 2) if trial.traits.sharded else (1,))],
    applies=sampling.SHUFFLING,
)
def reshuffles(trial: BatchSamplerTrial, world_size: int) -> None:
    """With shuffling, each epoch has a new order, on one rank and on several.

    The same batches come in the same order every epoch, which slows learning and invites memorising.
    """
    sampler, count = _shuffling_rank(trial, world_size)
    need(sampler, "set_epoch")
    laws.reshuffles([list(batches(sampling.at_epoch(sampler, epoch), count)) for epoch in range(3)])


@KIND.should(applies={**sampling.SHUFFLING, **sampling.SHARDED})
def reshards(trial: BatchSamplerTrial) -> None:
    """A rank is dealt other items in a later epoch: the batches are shuffled before they are sharded.

    Each rank's batch statistics are those of one fixed subset, and a dropped tail is always the same items.
    """
    sampler, count = _shuffling_rank(trial, 2)
    shares = sampling.later_epochs(sampler, lambda used: itertools.chain.from_iterable(batches(used, count)))
    laws.reshards(shares, "rank 1's epoch")


@KIND.should(given={"seed": sampling.SEEDS}, cost=12, applies=sampling.SHUFFLING)
def regroups(trial: BatchSamplerTrial, seed: int) -> None:
    """Which items share a batch changes with the epoch, and not only the order of the batches.

    Each item always meets the same others, which weakens batch statistics and in-batch negatives.
    """
    # Real lengths crowd and tie, which gives any sampler room to regroup without more padding.
    shortest, longest = length_range(trial)
    lengths = spread(trial, 100) + [(shortest + longest) // 2] * 40
    sampler = build(trial, lengths, 4, 1, 0, seed, True)
    epochs = [list(batches(sampling.at_epoch(sampler, epoch), len(lengths))) for epoch in range(3)]
    if not hasattr(sampler, "set_epoch") and epochs[1] in (epochs[0], []):
        raise NotApplicable("the subject has no set_epoch; build it with a new seed for each epoch")
    groupings = {frozenset(map(frozenset, epoch)) for epoch in epochs}
    expect(len(groupings) > 1, f"three epochs hold the same {len(epochs[0])} batches, such as {brief(epochs[0][:1])}")
