"""What a batch sampler may have meant to declare."""

from audioref_conformance.kinds.data.batch_sampler.contract import KIND
from audioref_conformance.kinds.data.batch_sampler.driver import BatchDeal, edge_layouts
from audioref_conformance.kinds.data.batch_sampler.traits import BatchSamplerTrial
from audioref_conformance.kinds.data.dealing.driver import REPEATS_HINT


@KIND.hint("disjoint", "covers")
def _repeats_on_purpose(trial: BatchSamplerTrial) -> str | None:
    deal = BatchDeal(trial, **edge_layouts(trial)[0])
    (items,) = deal.shares()
    # Far more than padding explains: as many draws with replacement as there are items repeat over a third.
    return REPEATS_HINT if len(set(items)) < 0.75 * len(items) else None
