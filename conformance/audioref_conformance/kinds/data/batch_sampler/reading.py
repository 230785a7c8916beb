"""Inputs for batch samplers, and ways to read them."""

import random
from collections.abc import Iterator
from typing import Any

from hypothesis import strategies as st

from audioref_conformance.kinds.data import sampling
from audioref_conformance.kinds.data.batch_sampler.contract import budget_for, length_range
from audioref_conformance.kinds.data.batch_sampler.traits import BatchSamplerTrial


def spread(trial: BatchSamplerTrial, count: int) -> list[int]:
    """``count`` lengths over the whole range that the subject keeps, in a fixed order that isn't sorted."""
    shortest, longest = length_range(trial)
    lengths = [shortest + (longest - shortest) * i // max(1, count - 1) for i in range(count)]
    return random.Random(count).sample(lengths, count)


def layouts(trial: BatchSamplerTrial) -> dict[str, Any]:
    """``room`` is how many of the longest item fit in the budget."""
    # Joined lists run longer than Hypothesis's usual handful, and still shrink to one.
    runs = st.lists(st.lists(st.integers(*length_range(trial)), min_size=1), min_size=1, max_size=12)
    lengths = runs.map(lambda lists: [length for run in lists for length in run])
    sharing = {"world_size": sampling.world_sizes(trial, 4), "seed": sampling.SEEDS}
    order = {"shuffle": sampling.shuffles(trial), "epoch": sampling.EPOCHS}
    return {"lengths": lengths, "room": st.integers(1, 6), **sharing, **order}


def edge_layouts(trial: BatchSamplerTrial) -> list[dict[str, Any]]:
    """Datasets much larger than any tail, so that what is lost or repeated can't pass for one."""
    count = 100 + 30 * trial.traits.buckets
    cases = [{"lengths": spread(trial, count + ranks), "room": 3, "world_size": ranks} for ranks in (1, 2, 3, 4)]
    return sampling.suiting(trial, [*cases, cases[2] | {"epoch": 0}])


def awkward_layouts(trial: BatchSamplerTrial) -> list[dict[str, Any]]:
    """Lengths that leave buckets empty, make their boundaries coincide, or lie outside what the subject keeps."""
    shortest, longest = length_range(trial)
    count = 12 * trial.traits.buckets
    outside = [shortest - 1] * (shortest > 1) + [longest + 1] * (trial.traits.max_length is not None)
    datasets = [
        [shortest] * count,
        [longest] * count,
        [shortest, longest] * count,
        [shortest] * count + [longest],
        spread(trial, count) + outside,
        [longest],
    ]
    cases = [{"lengths": lengths, "room": 2, "world_size": ranks} for lengths in datasets for ranks in (1, 3)]
    return sampling.suiting(trial, cases)


def build(
    trial: BatchSamplerTrial,
    lengths: list[int],
    room: int,
    world_size: int,
    rank: int,
    seed: int,
    shuffle: bool,
    *start: int,
) -> Any:
    """``start`` is an epoch and an offset, for an adapter that takes them."""
    if len(lengths) < world_size:
        trial.reaches_edge("fewer_items_than_ranks")
    budget = budget_for(trial, lengths, room)
    too_few = len(lengths) < world_size * trial.traits.buckets
    no_whole_step = trial.traits.tail == "drop" and cost(trial, lengths, "summed") <= tail_allowance(
        trial, budget, world_size
    )
    arguments = (list(lengths), budget, world_size, rank, seed, shuffle, *start)
    return sampling.construct(trial, *arguments, may_refuse=too_few or no_whole_step)


def batches(sampler: Any, count: int) -> Iterator[list[int]]:
    """One epoch over ``count`` items, lazily."""
    return sampling.bounded((list(map(sampling.as_index, batch)) for batch in sampler), 4 * count + 1000)


def shards(
    trial: BatchSamplerTrial, lengths: list[int], room: int, world_size: int, seed: int, shuffle: bool, epoch: int
) -> list[list[list[int]]]:
    """Each rank's batches. As in training, the global RNGs are in another state on each rank."""
    result = []
    for rank in range(world_size):
        trial.seed_global_rngs(rank)
        sampler = build(trial, lengths, room, world_size, rank, seed, shuffle)
        sampling.reaching_epoch(sampler, epoch, lambda used: batches(used, len(lengths)))
        result.append(list(batches(sampler, len(lengths))))
    return result


def cost(trial: BatchSamplerTrial, lengths: list[int], frames: str) -> int:
    """How much of a budget the items take, with frames counted as ``padded`` or ``summed``."""
    if trial.traits.budget == "items":
        return len(lengths)
    return len(lengths) * max(lengths, default=0) if frames == "padded" else sum(lengths)


def tail_allowance(trial: BatchSamplerTrial, budget: int, world_size: int) -> int:
    """A tail is at most one step of every rank, in each bucket."""
    return budget * world_size * trial.traits.buckets
