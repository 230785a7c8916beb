"""The variations that a subject of the kind ``padded_module`` may declare."""

from typing import Literal

from audioref_conformance.kinds.model_calls import SequenceTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class PaddedModuleTraits(SequenceTraits):
    output_time_axis: int | None = trait(
        "The output's time axis, if it isn't where the input's is. An output without time needs no declaration.",
        default=None,
    )
    vocabulary: int | None = trait(
        "The number of different ids, if `x` holds int64 token ids; None finds that out from its `nn.Embedding`.",
        default=None,
        minimum=2,
    )
    padding: Literal["any", "zeros"] = trait(
        "What the padding that it is given may hold.",
        default="any",
    )
    pads_output: bool = trait(
        "Whether it adds frames of its own beyond the lengths that it returns.",
        default=False,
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

    @property
    def takes_waves(self) -> bool:
        return not self.vocabulary and super().takes_waves


PaddedModuleTrial = Trial[PaddedModuleTraits]
