"""What quantisers and their stacks may both declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, trait

Switch = Literal["never", "optional", "always"]


class QuantizingTraits(Traits):
    layout: Literal["BDT", "BTD", "TBD", "BDHW", "BHWD", "ND"] = trait(
        "The input's axes; vectors lie along D.",
        bears_on=("nearest", "output_is_code", "shape", "sums_stages", "mask"),
    )
    metric: Literal["euclidean", "cosine"] = trait(
        "What makes a code the nearest.",
        default="euclidean",
        bears_on=("nearest", "autocast", "ema_update", "learns_clusters", "keeps_live_codes", "sums_stages"),
    )
    gradient: Literal["straight_through", "rotation"] = trait(
        "How the task gradient crosses the quantiser.", default="straight_through", bears_on=("straight_through",)
    )
    mask: bool = trait(
        "Whether forward takes a second argument: a bool mask without D, True on real vectors.", default=False
    )
    distributed: bool = trait("Whether it is meant to train on several ranks.", default=True)
