"""How a pass over the dataset is shared out among the ranks."""

import itertools
from collections import Counter
from typing import Any

from hypothesis import assume, strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data import sampling
from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.reading import (
    ENDLESS_PASSES,
    edge_layouts,
    indices,
    layouts,
    passes,
    ready,
    shards,
    spanning_passes,
    step_size,
)
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial
from audioref_conformance.kinds.data.sampling import EACH_ONCE, SHARDED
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
    shards(trial, size, world_size, **layout)


@KIND.must(given=layouts, pinned=edge_layouts)
def in_range(trial: SamplerTrial, size: int, **layout: Any) -> None:
    """Every index is an integer from 0 to size − 1.

    An index past the end crashes the run late in an epoch, and a negative one silently reads another item.
    """
    for rank, shard in enumerate(shards(trial, size, **layout)):
        outside = [index for index in shard if not 0 <= index < size]
        expect(not outside, f"rank {rank} yields {brief(outside)}, outside 0…{size - 1}")


@KIND.must(given=layouts, pinned=edge_layouts, applies=EACH_ONCE)
def disjoint(trial: SamplerTrial, size: int, world_size: int, **layout: Any) -> None:
    """Within a pass, no item comes twice on any rank or ranks, beyond the repeats that padding needs.

    Repeated items weigh double, and ranks that overlap waste their GPUs on the same data.
    """
    allowed = -size % step_size(trial, world_size) if trial.traits.tail in ("pad", "endless") else 0
    steps = size // step_size(trial, world_size) * trial.traits.batch_size
    for number, shares in enumerate(passes(trial, shards(trial, size, world_size, **layout), size, steps)):
        where = f"in pass {number}, where" if number else "and"
        laws.disjoint(shares, allowed, note=f"{where} tail={trial.traits.tail!r} needs {allowed}")


@disjoint.also(pinned=spanning_passes((301, 3), (302, 4)))
def _stays_disjoint_in_later_passes(trial: SamplerTrial, size: int, world_size: int) -> None:
    size += 300 * (trial.traits.batch_size - 1)
    counts = Counter(itertools.chain(*shards(trial, size, world_size, 0, sampling.usual_shuffle(trial), 0)))
    # Wherever its passes begin, each may pad by a step, or drop one and so reach a step further into the next.
    allowed = 2 * ENDLESS_PASSES * step_size(trial, world_size)
    excess = sum(max(0, count - ENDLESS_PASSES) for count in counts.values())
    item, most = counts.most_common(1)[0] if counts else (0, 0)
    found = f"in {ENDLESS_PASSES} passes item {item} comes {most} times"
    expect(excess <= allowed, f"{found}; {excess} repeats in all, where the ends of passes explain {allowed}")


@KIND.must(given=layouts, pinned=edge_layouts, applies=EACH_ONCE)
def covers(trial: SamplerTrial, size: int, world_size: int, **layout: Any) -> None:
    """Within a pass, the ranks together yield every item, but for the remainder that dropping leaves out.

    The model never trains on the missing items, and an evaluation scores another set than it claims to.
    """
    allowed = size % step_size(trial, world_size) if trial.traits.tail in ("drop", "endless") else 0
    for shares in passes(trial, shards(trial, size, world_size, **layout), size, -(-size // world_size)):
        laws.covers(shares, range(size), allowed, note=f"tail={trial.traits.tail!r} may leave out {allowed}")


@KIND.hint("disjoint", "covers")
def _repeats_on_purpose(trial: SamplerTrial) -> str | None:
    size = 60 * trial.traits.batch_size
    first_pass = shards(trial, size, 1, 0, sampling.usual_shuffle(trial), 0)[0][:size]
    return sampling.REPEATS_HINT if len(set(first_pass)) < len(first_pass) else None


# More ranks than repeated augmentation has copies, since ranks that hold copies of one item are meant to agree.
@KIND.must(pinned=[{"size": 320, "world_size": 8}], applies={"repeats": (True,), **SHARDED})
def ranks_differ(trial: SamplerTrial, size: int, world_size: int) -> None:
    """Where items repeat on purpose, the ranks still don't all yield the same indices.

    A weighted sampler with one seed and no sharding gives every GPU the same batch, so eight train as one.
    """
    laws.ranks_differ(shards(trial, size * trial.traits.batch_size, world_size, 0, sampling.usual_shuffle(trial), 0))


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


@KIND.should(given={"world_size": st.integers(1, 8), "beyond": st.integers(0, 2)}, cost=4, applies=SHARDED)
def rejects_bad_rank(trial: SamplerTrial, world_size: int, beyond: int) -> None:
    """A rank at or above the world size raises, at the latest when the first index is asked for.

    A global rank passed with a per-node world size silently trains on another rank's data, or on none.
    """
    rank = world_size + beyond
    with must_raise(f"rank={rank} is accepted with world_size={world_size}"):
        next(iter(trial.call(24 * step_size(trial, world_size), world_size, rank, 0, sampling.usual_shuffle(trial))), 0)
