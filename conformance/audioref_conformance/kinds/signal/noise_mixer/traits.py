"""The variations that a subject of the kind ``noise_mixer`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class NoiseMixerTraits(Traits):
    level: Literal["rms", "other"] = trait(
        "How it measures levels; 'other' is for loudness, or the level of the active parts.", default="rms"
    )
    silence: bool = trait("Whether the speech or the noise may be all zeros.", default=True)


NoiseMixerTrial = Trial[NoiseMixerTraits]
