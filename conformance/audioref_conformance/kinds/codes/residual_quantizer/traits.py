"""The variations that a subject of the kind ``residual_quantizer`` may declare."""

from audioref_conformance.kinds.codes.traits import QuantizingTraits, Switch
from audioref_conformance.kinds.toolkit import Trial, trait


class ResidualQuantizerTraits(QuantizingTraits):
    per_stage_gradient: bool = trait(
        "Whether each stage passes the task gradient to the input, which gets it once per stage.",
        default=False,
        bears_on=("straight_through",),
    )
    dropout: Switch = trait(
        "Whether training leaves later stages out; 'optional' obeys the argument.",
        default="never",
        bears_on=("sums_stages", "straight_through", "dropout_depths"),
        tries=("always",),
    )
    loss_free: bool = trait("Whether it passes the task gradient, and leaves any loss to other code.", default=False)
    inference_only: bool = trait("Whether it is never trained, and so only called in evaluation mode.", default=False)


ResidualQuantizerTrial = Trial[ResidualQuantizerTraits]
TRAINS = {"inference_only": [False]}
