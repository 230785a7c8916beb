"""The variations that a subject of the kind ``resampler`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class ResamplerTraits(Traits):
    takes: Literal["tensor", "array", None] = trait(
        "What `wave` is. Left out, it is a tensor, or a NumPy array if a tensor makes the subject raise.", default=None
    )


ResamplerTrial = Trial[ResamplerTraits]
