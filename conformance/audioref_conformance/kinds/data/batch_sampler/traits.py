"""The variations that a subject of the kind ``batch_sampler`` may declare."""

from typing import Literal

from audioref_conformance.kinds.data.sampling.traits import SamplingTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class BatchSamplerTraits(SamplingTraits):
    tail: Literal["pad", "drop", "exact"] = trait(
        "Where the batches don't come out even: repeat items, leave some out, or let the ranks' counts differ.",
        default="pad",
        bears_on=("disjoint", "covers", "equal_steps"),
    )
    budget: Literal["padded", "summed", "items"] = trait(
        "What `budget` limits: a batch's size times its longest item, the sum of its lengths, or its size.",
        default="padded",
        bears_on=("within_budget", "disjoint", "covers", "any_lengths"),
    )
    buckets: int = trait("How many groups of items each have a tail of their own to pad or drop.", default=1, minimum=1)
    min_length: int = trait("The shortest length that it keeps.", default=1, minimum=1)
    max_length: int | None = trait("The longest length that it keeps, if any.", default=None, minimum=1)


BatchSamplerTrial = Trial[BatchSamplerTraits]
