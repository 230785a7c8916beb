"""The variations that a subject of the kind ``audio_loss`` may declare."""

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class AudioLossTraits(Traits):
    pooled: bool = trait(
        "Whether it is meant to pool its statistics over the batch.", default=False, bears_on=("mean_over_items",)
    )
    lengths: bool | None = trait(
        "Whether it takes the items' lengths as a third argument; None reads that from its signature.", default=None
    )
    silence: bool = trait(
        "Whether an item may be all zeros.", default=True, bears_on=("finite_on_silence", "finite_gradients")
    )
    length: int | None = trait(
        "The samples in an item; None finds a number, from 16,000 up, that it takes.", default=None, minimum=16
    )


AudioLossTrial = Trial[AudioLossTraits]
