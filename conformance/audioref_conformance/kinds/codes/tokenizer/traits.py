"""The variations that a subject of the kind ``tokenizer`` may declare."""

from audioref_conformance.kinds.model_calls import SequenceTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class TokenizerTraits(SequenceTraits):
    size: int | tuple[int, ...] | list[int] | None = trait(
        "The number of different tokens, or one such number for each tensor of tokens; None leaves it unchecked.",
        default=None,
        minimum=1,
    )
    differentiable: bool = trait("Whether `forward` is meant to pass a gradient to its input.", default=True)


TokenizerTrial = Trial[TokenizerTraits]
