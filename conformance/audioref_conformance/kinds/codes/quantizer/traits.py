"""The variations that a subject of the kind ``quantizer`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait

Switch = Literal["never", "optional", "always"]


class QuantizingTraits(Traits):
    """What quantisers and their stacks share."""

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


class QuantizerTraits(QuantizingTraits):
    update: Literal["ema", "gradient", "frozen"] = trait(
        "How the codebook learns.",
        bears_on=("codebook_gradient", "ema_update", "learns_clusters"),
        tries=("ema", "gradient"),  # As frozen, any codebook that learns wrongly would pass.
    )
    commitment: float = trait("The loss's weight on (x − sg(e))².")
    codebook_weight: float = trait("The loss's weight on (sg(x) − e)², for a gradient codebook.", default=1.0)
    reduction: Literal["mean", "vector", "sum"] = trait(
        "Squared errors are averaged over all elements, summed within a vector and then averaged, or summed.",
        default="mean",
        bears_on=("commitment_gradient", "codebook_gradient"),
    )
    decay: float | None = trait("The moving average's decay; None leaves its rate unchecked.", default=None)
    data_init: Switch = trait(
        "Whether codes start from the first training batch; 'optional' obeys the argument.", default="never"
    )
    revival: Switch = trait("Whether unused codes are replaced; 'optional' obeys the argument.", default="never")
    patience: int = trait("The training steps that codes may take to reach data that has moved.", default=1500)


QuantizerTrial = Trial[QuantizerTraits]
