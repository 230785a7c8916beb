"""What a batch sampler must do."""

import itertools
from typing import Any

from audioref_conformance import laws
from audioref_conformance.kinds.data.batch_sampler.contract import KIND, length_range
from audioref_conformance.kinds.data.batch_sampler.driver import (
    BatchDeal,
    awkward_layouts,
    dealing,
    edge_layouts,
    layouts,
    spread,
)
from audioref_conformance.kinds.data.batch_sampler.traits import BatchSamplerTrial
from audioref_conformance.kinds.data.sampling.driver import EACH_ONCE, HASH_HINT, SEEDS, SHUFFLING
from audioref_conformance.kinds.data.sampling.requirements import SHARED
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect


@KIND.must(
    pinned=lambda trial: dealing(trial).suiting(
        [{"lengths": spread(trial, size), "room": 2, "world_size": n} for size, n in ((1, 2), (1, 4), (3, 4))]
    ),
    applies={"sharded": (True,)},
    edge=True,
)
def fewer_items_than_ranks(trial: BatchSamplerTrial, **layout: Any) -> None:
    """With fewer items than ranks, a sampler neither hangs nor crashes. It may refuse the dataset when it is built.

    A small validation set, or the last shard of a corpus, stops a run on many GPUs.
    """
    dealing(trial, **layout).shards()


def _tail(deal: BatchDeal, tail: str) -> dict[str, Any]:
    """For a law: how much may be repeated (``pad``) or left out (``drop``), and how items count towards that."""
    is_its_way = deal.traits.tail == tail
    advice = f" (if it has to {tail} each bucket apart, declare buckets=N)" * (is_its_way and deal.traits.buckets == 1)
    note = f"that is more than tail={deal.traits.tail!r} explains{advice}"
    return {"allowed": deal.longest_tail if is_its_way else 0, "weigh": deal.cost, "note": note}


@KIND.must(given=layouts, pinned=edge_layouts, cost=2, applies=EACH_ONCE)
@laws.DISJOINT
def disjoint(trial: BatchSamplerTrial, **layout: Any) -> None:
    """A tail is one step's worth in each bucket. Except at the quick profile, one case has its ranks in two Python
    processes.
    """
    deal = dealing(trial, **layout)
    laws.disjoint(deal.shares(deal.shards()), **_tail(deal, "pad"))


@disjoint.also(pinned=lambda trial: dealing(trial).unless_quick(edge_layouts(trial)[0] | {"world_size": 2}))
def _stays_disjoint_across_processes(trial: BatchSamplerTrial, **layout: Any) -> None:
    deal = dealing(trial, **layout)
    tail = _tail(deal, "pad")
    tail["note"] = f"with a Python process for each rank; {HASH_HINT}"
    laws.disjoint(deal.shares([deal.shards()[0], deal.shards_elsewhere()[1]]), **tail)


@KIND.must(given=layouts, pinned=edge_layouts, cost=2, applies=EACH_ONCE)
@laws.COVERS
def covers(trial: BatchSamplerTrial, **layout: Any) -> None:
    """A tail is one step's worth in each bucket. Items of a length that it doesn't keep don't count."""
    deal = dealing(trial, **layout)
    laws.covers(deal.shares(deal.shards()), range(len(deal.lengths)), **_tail(deal, "drop"))


SHARED.add_to(KIND, dealing)


@KIND.must(given=layouts, pinned=edge_layouts, cost=2)
def within_budget(trial: BatchSamplerTrial, **layout: Any) -> None:
    """No batch exceeds the budget, counted as the subject declares. Every single item fits in it.

    One batch too large runs the GPU out of memory, hours into the run.
    """
    deal = dealing(trial, **layout)
    for batch in itertools.chain(*deal.shards()):
        items = [item for item in batch if 0 <= item < len(deal.lengths)]
        own, spent, budget = [deal.lengths[item] for item in items], deal.cost(items, trial.traits.budget), deal.budget
        unit = "items" if trial.traits.budget == "items" else f"{trial.traits.budget} frames"
        expect(spent <= budget, f"a batch of lengths {brief(own)} takes {spent} {unit}; the budget is {budget}")


@KIND.must(given=layouts, pinned=awkward_layouts, cost=2)
def any_lengths(trial: BatchSamplerTrial, **layout: Any) -> None:
    """Any set of lengths gives batches that aren't empty: all equal, two far apart, or none in some bucket.

    It may refuse at once a dataset with fewer items than ranks times buckets.

    A new dataset or a small validation set crashes the run, or an empty batch crashes the collater.
    """
    for rank, shard in enumerate(dealing(trial, **layout).shards()):
        expect(all(shard), f"rank {rank} yields an empty batch: {brief(shard)}")


@KIND.should(given={"seed": SEEDS}, cost=12, applies=SHUFFLING)
def regroups(trial: BatchSamplerTrial, seed: int) -> None:
    """Which items share a batch changes with the epoch, and not only the order of the batches.

    Each item always meets the same others, which weakens batch statistics and in-batch negatives.
    """
    # Real lengths crowd and tie, which gives any sampler room to regroup without more padding.
    shortest, longest = length_range(trial)
    lengths = spread(trial, 100) + [(shortest + longest) // 2] * 40
    deal = dealing(trial, lengths=lengths, room=4, seed=seed)
    epochs = list(itertools.islice(deal.epochs(sampler := deal.build(0)), 3))
    if not hasattr(sampler, "set_epoch") and epochs[1] in (epochs[0], []):
        raise NotApplicable("the subject has no set_epoch; build it with a new seed for each epoch")
    groupings = {frozenset(map(frozenset, epoch)) for epoch in epochs}
    expect(len(groupings) > 1, f"three epochs hold the same {len(epochs[0])} batches, such as {brief(epochs[0][:1])}")
