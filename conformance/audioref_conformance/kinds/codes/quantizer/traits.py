"""The variations that a subject of the kind ``quantizer`` may declare."""

from typing import Literal

from audioref_conformance.kinds.codes.traits import QuantizingTraits, Switch
from audioref_conformance.kinds.toolkit import Trial, trait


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

# For requirements' ``applies``.
ENABLED = ("optional", "always")
LEARNS = {"update": ("ema", "gradient")}
