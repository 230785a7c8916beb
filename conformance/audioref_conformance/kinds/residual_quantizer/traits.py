"""The variations that a subject of the kind ``residual_quantizer`` may declare."""

from audioref_conformance.kinds.quantizer.traits import QuantizingTraits, Switch
from audioref_conformance.kinds.toolkit import Trial, trait


class ResidualQuantizerTraits(QuantizingTraits):
    per_stage_gradient: bool = trait(
        "Whether each stage passes the task gradient to the input, which gets it once per stage.",
        default=False,
        bears_on=("straight_through",),
    )
    dropout: Switch = trait("Whether training leaves later stages out; 'optional' obeys the argument.", default="never")


ResidualQuantizerTrial = Trial[ResidualQuantizerTraits]
