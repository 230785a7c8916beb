"""The variations that a subject of the kind ``padded_module`` may declare."""

from typing import Literal

from audioref_conformance.kinds.model_calls import SequenceTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class PaddedModuleTraits(SequenceTraits):
    output_time_axis: int | None = trait(
        "The output's time axis, if it isn't where the input's is. An output without time needs no declaration.",
        default=None,
    )
    padding: Literal["any", "zeros"] = trait(
        "What the padding that it is given may hold.",
        default="any",
        bears_on=("ignores_padding", "no_gradient_to_padding"),
    )
    pads_output: bool = trait(
        "Whether it adds frames of its own beyond the lengths that it returns.",
        default=False,
        bears_on=("lengths_match",),
    )
    look_ahead: int | None = trait(
        "The input frames or samples that an output frame may see beyond its own stride; None if it isn't causal.",
        default=None,
        minimum=0,
    )
    chunk: int | None = trait(
        "The frames or samples in each chunk that `stream` gets; None gives 16 frames or 2,560 samples.",
        default=None,
        minimum=1,
    )


PaddedModuleTrial = Trial[PaddedModuleTraits]
