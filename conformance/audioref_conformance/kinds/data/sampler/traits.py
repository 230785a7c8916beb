"""The variations that a subject of the kind ``sampler`` may declare."""

from typing import Literal

from audioref_conformance.kinds.data.sampling.traits import SamplingTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class SamplerTraits(SamplingTraits):
    tail: Literal["pad", "drop", "exact", "endless"] = trait(
        "Where the ranks don't divide the dataset: repeat items, leave some out, let counts differ, or never end.",
        default="pad",
        bears_on=("in_range", "disjoint", "covers", "equal_steps", "length", "ordered", "endless", "unbiased"),
    )
    uniform: bool = trait(
        "False if it shuffles only locally on purpose, such as by blocks or by length.",
        default=True,
    )
    batch_size: int = trait("Set it if each rank's count is padded or cut to a multiple of this.", default=1, minimum=1)


SamplerTrial = Trial[SamplerTraits]
