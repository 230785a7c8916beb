"""What a batch sampler must do."""

from dataclasses import replace
from typing import Any

from audioref_conformance import laws
from audioref_conformance.kinds.data.batch_sampler.contract import KIND, length_range
from audioref_conformance.kinds.data.batch_sampler.driver import (
    BatchDeal,
    awkward_layouts,
    edge_layouts,
    layouts,
    spread,
)
from audioref_conformance.kinds.data.batch_sampler.traits import BatchSamplerTrial
from audioref_conformance.kinds.data.sampling.driver import HASH_HINT, SEEDS, record_elsewhere
from audioref_conformance.kinds.data.sampling.requirements import add_requirements
from audioref_conformance.kinds.data.sampling.traits import SHUFFLING
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect


@KIND.must(
    pinned=lambda trial: BatchDeal(trial).suiting(
        [{"lengths": spread(trial, size), "room": 2, "world_size": n} for size, n in ((1, 2), (1, 4), (3, 4))]
    ),
    applies={"sharded": (True,)},
    edge=True,
)
def fewer_items_than_ranks(trial: BatchSamplerTrial, **layout: Any) -> None:
    """With fewer items than ranks, a sampler neither hangs nor crashes. It may refuse the dataset when it is built.

    A small validation set, or the last shard of a corpus, stops a run on many GPUs.
    """
    BatchDeal(trial, **layout).dealt()


add_requirements(
    KIND,
    BatchDeal,
    cost=2,
    disjoint="A tail is one step's worth in each bucket. Except at the quick profile, one case has its ranks in two "
    "Python processes.",
    covers="A tail is one step's worth in each bucket. Items of a length that it doesn't keep don't count.",
)


@KIND.requirements["batch_sampler.disjoint"].also(
    pinned=lambda trial: BatchDeal(trial).unless_quick(edge_layouts(trial)[0] | {"world_size": 2})
)
def _stays_disjoint_across_processes(trial: BatchSamplerTrial, **layout: Any) -> None:
    deal = BatchDeal(trial, **layout)
    here, there = deal.dealt(), deal.dealt(record_elsewhere)
    trace, tail = deal.with_tail(replace(here, ranks=[here.ranks[0], there.ranks[1]]), padded=True)
    laws.epochs_are_disjoint(trace, tail._replace(reason=f"each rank has its own Python process; {HASH_HINT}"))


@KIND.must(given=layouts, pinned=edge_layouts, cost=2)
def within_budget(trial: BatchSamplerTrial, **layout: Any) -> None:
    """No batch exceeds the budget, counted as the subject declares. Every single item fits in it.

    One batch too large runs the GPU out of memory, hours into the run.
    """
    deal = BatchDeal(trial, **layout)
    for batch in deal.dealt().batches:
        items = [row.item for row in batch if 0 <= row.item < len(deal.lengths)]
        own, spent, budget = [deal.lengths[item] for item in items], deal.cost(items, trial.traits.budget), deal.budget
        unit = "items" if trial.traits.budget == "items" else f"{trial.traits.budget} frames"
        expect(spent <= budget, f"a batch of lengths {brief(own)} takes {spent} {unit}; the budget is {budget}")


@KIND.must(given=layouts, pinned=awkward_layouts, cost=2)
def any_lengths(trial: BatchSamplerTrial, **layout: Any) -> None:
    """Any set of lengths gives batches that aren't empty: all equal, two far apart, or none in some bucket.

    It may refuse at once a dataset with fewer items than ranks times buckets.

    A new dataset or a small validation set crashes the run, or an empty batch crashes the collater.
    """
    for rank, (epoch,) in enumerate(BatchDeal(trial, **layout).dealt().ranks):
        expect(all(epoch.batches), f"rank {rank} yields an empty batch: {brief(epoch.item_batches)}")


@KIND.should(given={"seed": SEEDS}, cost=12, applies=SHUFFLING)
def regroups(trial: BatchSamplerTrial, seed: int) -> None:
    """Which items share a batch changes with the epoch, and not only the order of the batches.

    Each item always meets the same others, which weakens batch statistics and in-batch negatives.
    """
    # Real lengths crowd and tie, which gives any sampler room to regroup without more padding.
    shortest, longest = length_range(trial)
    lengths = spread(trial, 100) + [(shortest + longest) // 2] * 40
    deal = BatchDeal(trial, lengths=lengths, room=4, seed=seed)
    epochs = [epoch.item_batches for epoch in deal.trace(deal.setup()).ranks[0]]
    if len(epochs) < 2:
        raise NotApplicable(deal.why_one_epoch)
    groupings = {frozenset(map(frozenset, epoch)) for epoch in epochs}
    expect(len(groupings) > 1, f"three epochs hold the same {len(epochs[0])} batches, such as {brief(epochs[0][:1])}")
