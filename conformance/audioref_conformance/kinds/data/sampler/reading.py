"""Inputs for samplers, and ways to read them."""

import itertools
from collections.abc import Iterator
from typing import Any

from hypothesis import strategies as st

from audioref_conformance.kinds.data import sampling
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial

# Enough to cross two boundaries between passes.
ENDLESS_PASSES = 3


def layouts(trial: SamplerTrial) -> dict[str, Any]:
    # Past 32 and 256, where CPython's sets stop iterating in order and its small ints stop being shared.
    sizes = st.one_of(st.integers(1, 40), st.integers(41, 300))
    shuffling = {"seed": sampling.SEEDS, "shuffle": sampling.shuffles(trial), "epoch": sampling.EPOCHS}
    return {"size": sizes, "world_size": sampling.world_sizes(trial, 8), **shuffling}


def edge_layouts(trial: SamplerTrial) -> list[dict[str, Any]]:
    """Even and uneven splits, and more ranks than items, where padding has to wrap more than once."""
    pairs = [(1, 1), (24, 1), (24, 4), (3, 2), (7, 3), (25, 4), (1, 3), (2, 8), (1001, 8)]
    cases = [{"size": size, "world_size": world_size} for size, world_size in pairs]
    return sampling.suiting(trial, [*cases, {"size": 25, "world_size": 4, "epoch": 0}])


def step_size(trial: SamplerTrial, world_size: int) -> int:
    """What the dataset is padded or cut to a multiple of."""
    return world_size * trial.traits.batch_size


def build(trial: SamplerTrial, size: int, world_size: int, rank: int, seed: int, shuffle: bool, *start: int) -> Any:
    """``start`` is an epoch and an offset, for an adapter that takes them."""
    if size <= world_size:
        trial.reaches_edge("fewer_items_than_ranks")
    return sampling.construct(
        trial, size, world_size, rank, seed, shuffle, *start, may_refuse=size < step_size(trial, world_size)
    )


def indices(trial: SamplerTrial, sampler: Any, size: int, world_size: int = 1) -> Iterator[int]:
    """One iteration, lazily: an epoch, or the first few passes of an endless sampler."""
    stream = map(sampling.as_index, sampler)
    if trial.traits.tail == "endless":
        return itertools.islice(stream, ENDLESS_PASSES * -(-size // world_size))
    most = (sampling.MOST_REPEATS if trial.traits.repeats else 4) * (size + step_size(trial, world_size))
    return sampling.bounded(stream, most)


def order(trial: SamplerTrial, size: int, seed: int, epoch: int = 0) -> list[int]:
    """A shuffled iteration on one process."""
    return list(indices(trial, sampling.at_epoch(build(trial, size, 1, 0, seed, True), epoch), size))


def ready(trial: SamplerTrial, size: int, world_size: int, rank: int, seed: int, shuffle: bool, epoch: int) -> Any:
    """A sampler that is about to serve ``epoch``."""
    sampler = build(trial, size, world_size, rank, seed, shuffle)
    if trial.traits.tail == "endless":  # It may go on from where it was left, in the middle of a pass.
        return sampling.at_epoch(sampler, epoch)
    return sampling.reaching_epoch(sampler, epoch, lambda used: indices(trial, used, size, world_size))


def shards(
    trial: SamplerTrial, size: int, world_size: int, seed: int, shuffle: bool, epoch: int, rng_seed: int = 0
) -> list[list[int]]:
    """Each rank's iteration. As in training, the global RNGs are in another state on each rank."""
    result = []
    for rank in range(world_size):
        trial.seed_global_rngs(rng_seed + rank)
        sampler = ready(trial, size, world_size, rank, seed, shuffle, epoch)
        result.append(list(indices(trial, sampler, size, world_size)))
    return result


def passes(trial: SamplerTrial, all_shards: list[list[int]], size: int, steps: int) -> list[list[list[int]]]:
    """The ranks' shares of each pass over the data.

    Where the ranks don't divide the dataset, endless samplers differ on where later passes begin. Only the first
    ``steps`` indices of each rank are then given.
    """
    if trial.traits.tail != "endless":
        return [all_shards]
    count = 1 if size % step_size(trial, len(all_shards)) else ENDLESS_PASSES
    return [[shard[number * steps : (number + 1) * steps] for shard in all_shards] for number in range(count)]


def spanning_passes(*cases: tuple[int, int]) -> Any:
    """Inputs for a sharded, endless sampler, with ranks that don't divide the dataset."""
    pinned = [{"size": size, "world_size": world_size} for size, world_size in cases]
    return lambda trial: pinned if trial.traits.tail == "endless" and trial.traits.sharded else []
