"""The variations that a subject of the kind ``audio_loss`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class AudioLossTraits(Traits):
    takes: Literal["waves", "frames", "conditions", "events", "classes", "transcripts", "scores"] = trait(
        "Its estimate and target: two waves (B, T); two batches of frames; the frames that a flow or diffusion loss is "
        "conditioned on, and its target's; logits, and labels of 0 or 1; log-probabilities, and an int64 class for "
        "each frame; log-probabilities, and int64 labels (B, U) from 1 to D − 2, followed by the lengths of both; or "
        "two lists with each critic's scores (B, n), of generated and of real audio.",
        default="waves",
    )
    layout: Literal["BT", "BDT", "BTD", None] = trait(
        "The axes of frames, logits or log-probabilities; None is BDT for frames and conditions, BT for events, and "
        "BTD for classes and transcripts.",
        default=None,
    )
    width: int = trait("Their D: the channels or classes.", default=80, minimum=1)
    term_weights: dict[str, float] | None = trait(
        "The weight of each term in the total, by its name among the parts that it returns.", default=None
    )
    pooled: bool = trait("Whether it is meant to pool its statistics over the batch.", default=False)
    lengths: bool | None = trait(
        "Whether it takes the items' lengths as a third argument; None reads that from its signature.", default=None
    )
    silence: bool = trait("Whether an item, its labels or its weights may be all zeros.", default=True)
    length: int | None = trait(
        "The samples or frames in an item; None finds a number, from 16,000 or 48 up, that it takes.",
        default=None,
        minimum=16,
    )

    @property
    def axes(self) -> str:
        """The estimate's layout."""
        if self.takes in ("waves", "scores"):
            return "BT"
        if self.takes in ("classes", "transcripts"):
            return "BDT" if self.layout == "BDT" else "BTD"
        return self.layout or ("BT" if self.takes == "events" else "BDT")


AudioLossTrial = Trial[AudioLossTraits]

# For requirements' ``applies``.
SIGNALS = {"takes": ["waves", "frames", "conditions"]}
ESTIMATES = {"takes": ["waves", "frames", "events", "classes", "transcripts"]}
