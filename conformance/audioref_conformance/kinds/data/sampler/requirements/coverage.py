"""How a pass over the dataset is shared out among the ranks."""

import itertools
from collections import Counter
from typing import Any

from hypothesis import assume, strategies as st

from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.driver import IndexDeal, edge_layouts, layouts, spanning_passes
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial
from audioref_conformance.kinds.data.sampling.driver import ENDLESS_PASSES, usual_shuffle
from audioref_conformance.kinds.data.sampling.requirements import add_requirements
from audioref_conformance.kinds.data.sampling.traits import SHARDED
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect, must_raise, need


@KIND.must(
    given=lambda trial: layouts(trial) | {"size": st.integers(1, 7)},
    pinned=lambda trial: [case for case in edge_layouts(trial) if case["size"] <= case["world_size"]],
    cost=2,
    applies=SHARDED,
    edge=True,
)
def fewer_items_than_ranks(trial: SamplerTrial, size: int, world_size: int, **layout: Any) -> None:
    """With at most one item for each rank, a sampler neither hangs nor crashes.

    It may refuse, when it is built, a dataset that is too small for the ranks.

    A small validation set, or the last shard of a corpus, stops a run on many GPUs.
    """
    assume(size <= world_size)
    IndexDeal(trial, size=size, world_size=world_size, **layout).shares()


@KIND.must(given=layouts, pinned=edge_layouts)
def in_range(trial: SamplerTrial, size: int, **layout: Any) -> None:
    """Every index is an integer from 0 to size − 1.

    An index past the end crashes the run late in an epoch, and a negative one silently reads another item.
    """
    for rank, shard in enumerate(IndexDeal(trial, size=size, **layout).shares()):
        outside = [index for index in shard if not 0 <= index < size]
        expect(not outside, f"rank {rank} yields {brief(outside)}, outside 0…{size - 1}")


add_requirements(KIND, IndexDeal, cost=1, disjoint="Of an endless sampler, each pass counts as an epoch.")


@KIND.requirements["sampler.disjoint"].also(pinned=spanning_passes((301, 3), (302, 4)))
def _stays_disjoint_in_later_passes(trial: SamplerTrial, size: int, world_size: int) -> None:
    deal = IndexDeal(trial, size=size + 300 * (trial.traits.batch_size - 1), world_size=world_size)
    counts = Counter(itertools.chain(*deal.shares()))
    # Wherever its passes begin, each may pad by a step, or drop one and so reach a step further into the next.
    allowed = 2 * ENDLESS_PASSES * deal.round_size
    excess = sum(max(0, count - ENDLESS_PASSES) for count in counts.values())
    item, most = counts.most_common(1)[0] if counts else (0, 0)
    found = f"in {ENDLESS_PASSES} passes item {item} comes {most} times"
    expect(excess <= allowed, f"{found}; {excess} repeats in all, where the ends of passes explain {allowed}")


@KIND.must(given=layouts, pinned=edge_layouts, applies={"tail": ("pad", "drop", "exact")})
def length(trial: SamplerTrial, **layout: Any) -> None:
    """`len(sampler)` is the number of indices that it yields.

    Learning-rate schedules and evaluation means are computed from the length, so they come out wrong.
    """
    deal = IndexDeal(trial, **layout)
    for rank in range(deal.world_size):
        script = deal.script(rank, is_used=True)
        need(script.loader, "__len__")
        script.set_epoch(deal.epoch)
        try:
            claimed = trial.enter(len, script.loader)
        except NotImplementedError:
            raise NotApplicable("the subject's __len__ is not implemented") from None
        count = len(list(script.batches(deal.epoch)))
        expect(claimed == count, f"rank {rank} has length {claimed} but yields {count} indices")


@KIND.should(given={"world_size": st.integers(1, 8), "beyond": st.integers(0, 2)}, cost=4, applies=SHARDED)
def rejects_bad_rank(trial: SamplerTrial, world_size: int, beyond: int) -> None:
    """A rank at or above the world size raises, at the latest when the first index is asked for.

    A global rank passed with a per-node world size silently trains on another rank's data, or on none.
    """
    rank = world_size + beyond
    with must_raise(f"rank={rank} is accepted with world_size={world_size}"):
        next(iter(trial.call(24 * world_size * trial.traits.batch_size, world_size, rank, 0, usual_shuffle(trial))), 0)
