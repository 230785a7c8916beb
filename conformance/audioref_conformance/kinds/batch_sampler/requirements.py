"""What a batch sampler must do."""

from collections import Counter
from typing import Any

from hypothesis import strategies as st

from audioref_conformance.kinds import sampling
from audioref_conformance.kinds.batch_sampler.contract import KIND, budget_for, length_range
from audioref_conformance.kinds.batch_sampler.reading import (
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
from audioref_conformance.kinds.toolkit import NotApplicable, Trial, brief, expect


def _yielded(trial: Trial, lengths: list[int], **layout: Any) -> Counter[int]:
    counts = Counter(index for shard in shards(trial, lengths, **layout) for batch in shard for index in batch)
    outside = sorted(index for index in counts if not 0 <= index < len(lengths))
    expect(not outside, f"it yields {brief(outside)}, outside 0…{len(lengths) - 1}")
    return counts


def _fits_in_tail(trial: Trial, items: list[int], tail: str, lengths: list[int], room: int, world_size: int) -> bool:
    allowance = tail_allowance(trial, budget_for(trial, lengths, room), world_size) * (trial.traits.tail == tail)
    return cost(trial, [lengths[item] for item in items], "summed") <= allowance


@KIND.must(given=layouts, pinned=edge_layouts, cost=2)
def disjoint(trial: Trial, lengths: list[int], room: int, world_size: int, **layout: Any) -> None:
    """No item comes twice in an epoch, on any rank or ranks. Padding may repeat one step's worth in each bucket.

    Except at the quick profile, one case has its ranks in two Python processes.

    Repeated items weigh double, and ranks that overlap waste their GPUs on the same data.
    """
    counts = _yielded(trial, lengths, room=room, world_size=world_size, **layout)
    _expect_no_repeats(trial, counts, lengths, room, world_size, _buckets_hint(trial, "pad"))


@disjoint.also(pinned=lambda trial: sampling.unless_quick(trial, edge_layouts(trial)[0] | {"world_size": 2}))
def _stays_disjoint_across_processes(
    trial: Trial, lengths: list[int], room: int, world_size: int, seed: int, shuffle: bool, epoch: int
) -> None:
    layout = lengths, room, world_size, seed, shuffle, epoch
    here, there = shards(trial, *layout), trial.elsewhere(shards, *layout)
    counts = Counter(index for batch in here[0] + there[1] for index in batch if 0 <= index < len(lengths))
    hint = f". Each rank had its own Python process; {sampling.HASH_HINT}"
    _expect_no_repeats(trial, counts, lengths, room, world_size, hint)


def _expect_no_repeats(
    trial: Trial, counts: Counter[int], lengths: list[int], room: int, world_size: int, hint: str
) -> None:
    repeats = sorted((counts - Counter(set(counts))).elements())
    message = f"{len(repeats)} items come again, more than tail={trial.traits.tail!r} needs: {brief(repeats)}"
    expect(_fits_in_tail(trial, repeats, "pad", lengths, room, world_size), message + hint)


@KIND.must(given=layouts, pinned=edge_layouts, cost=2)
def covers(trial: Trial, lengths: list[int], room: int, world_size: int, **layout: Any) -> None:
    """Every item of a length that it keeps is in some batch. Dropping may leave out one step's worth in each bucket.

    The model never trains on the missing items, which are often all the longest or all the shortest.
    """
    missing = sorted(
        set(range(len(lengths))) - _yielded(trial, lengths, room=room, world_size=world_size, **layout).keys()
    )
    message = f"no batch holds items {brief(missing)}, of lengths {brief([lengths[item] for item in missing])}"
    expect(_fits_in_tail(trial, missing, "drop", lengths, room, world_size), message + _buckets_hint(trial, "drop"))


def _buckets_hint(trial: Trial, tail: str) -> str:
    return f" (if it has to {tail} each bucket apart, declare buckets=N)" * (
        trial.traits.tail == tail and trial.traits.buckets == 1
    )


@KIND.must(given=layouts, pinned=edge_layouts, cost=2, applies={"tail": ("pad", "drop"), "sharded": (True,)})
def equal_steps(trial: Trial, **layout: Any) -> None:
    """Every rank yields as many batches.

    Ranks that take different numbers of steps hang in the last all-reduce.
    """
    sampling.expect_equal_steps(shards(trial, **layout), "batches")


@KIND.must(given=layouts, pinned=edge_layouts, cost=2)
def within_budget(trial: Trial, lengths: list[int], room: int, **layout: Any) -> None:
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
def any_lengths(trial: Trial, **layout: Any) -> None:
    """Any set of lengths gives batches that aren't empty: all equal, two far apart, or none in some bucket.

    It may refuse at once a dataset with fewer items than ranks times buckets.

    A new dataset or a small validation set crashes the run, or an empty batch crashes the collater.
    """
    for rank, shard in enumerate(shards(trial, **layout)):
        expect(all(shard), f"rank {rank} yields an empty batch: {brief(shard)}")


def _resume_edges(trial: Trial) -> list[dict[str, Any]]:
    return [case | {"stops": stops} for stops in ([2], [1, 2]) for case in edge_layouts(trial)[:2]]


@KIND.must(
    given=lambda trial: layouts(trial) | {"stops": st.lists(st.integers(1, 4), min_size=1, max_size=2)},
    pinned=_resume_edges,
    cost=3,
)
def resumes(
    trial: Trial, lengths: list[int], room: int, world_size: int, seed: int, shuffle: bool, epoch: int, stops: list[int]
) -> None:
    """A new sampler that loads a `state_dict` goes on as the old one would have, also after a second restart.

    The state must hold the epoch: `set_epoch` is not called again before the interrupted epoch ends.

    After each restart, some items are trained on twice and others not at all.
    """
    sampling.expect_resumes(
        trial,
        lambda: build(trial, lengths, room, world_size, world_size - 1, seed, shuffle),
        lambda sampler: batches(sampler, len(lengths)),
        epoch,
        stops,
    )


@KIND.should(given={"seed": sampling.SEEDS}, cost=12, applies=sampling.SHUFFLING)
def regroups(trial: Trial, seed: int) -> None:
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
