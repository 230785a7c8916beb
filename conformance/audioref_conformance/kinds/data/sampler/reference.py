"""The reference's samplers as subjects."""

import itertools
from typing import Any

from hypothesis import strategies as st

from audioref import EndlessDistributedSampler, ShardedSampler
from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.driver import IndexDeal, layouts
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial
from audioref_conformance.kinds.data.sampling.driver import ENDLESS_PASSES
from audioref_conformance.kinds.toolkit import NotApplicable


@KIND.reference(tail="endless")
def endless_sampler(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return EndlessDistributedSampler(range(size), world_size, rank, shuffle, seed)


@KIND.reference(tail="pad")
def sharded_sampler_pad(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return ShardedSampler(range(size), world_size, rank, shuffle, seed, "pad")


@KIND.reference(tail="drop")
def sharded_sampler_drop(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return ShardedSampler(range(size), world_size, rank, shuffle, seed, "drop")


@KIND.reference(tail="exact")
def sharded_sampler_exact(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return ShardedSampler(range(size), world_size, rank, shuffle, seed, "exact")


@KIND.baseline(
    given=lambda trial: {"size": st.integers(1, 100), "world_size": layouts(trial)["world_size"]}, tolerance=0
)
def _unshuffled(trial: SamplerTrial, size: int, world_size: int) -> tuple[Any, Any]:
    if trial.traits.shuffles == "always":
        raise NotApplicable("only unshuffled orders can be compared")
    subjects = (endless_sampler, sharded_sampler_pad, sharded_sampler_drop, sharded_sampler_exact)
    reference = next(subject for subject in subjects if subject.traits["tail"] == trial.traits.tail)
    deal = IndexDeal(trial, size=size, world_size=world_size, shuffle=False)
    samplers = [reference(size, world_size, rank, 0, False) for rank in range(world_size)]
    most = ENDLESS_PASSES * -(-size // world_size) if deal.is_endless else None
    return deal.shares(), tuple(list(itertools.islice(sampler, most)) for sampler in samplers)
