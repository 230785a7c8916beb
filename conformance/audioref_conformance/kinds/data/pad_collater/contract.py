"""The contract of a pad collater."""

from audioref_conformance.kinds.data.pad_collater.driver import collated
from audioref_conformance.kinds.data.pad_collater.traits import PadCollaterTraits, PadCollaterTrial
from audioref_conformance.kinds.toolkit import Kind, template_beside


def _smoke(trial: PadCollaterTrial) -> None:
    collated(trial, [3, 2])


KIND = Kind(
    name="pad_collater",
    summary="Pads sequences of different lengths into one batch.",
    arguments=("items",),
    returns=(
        "the padded batch, or `(padded, lengths)`; for pairs, `(waves, mels)` or "
        "`(waves, mels, wave_lengths, mel_lengths)`. The batch axis comes first, and there may be spare padding"
    ),
    smoke=_smoke,
    traits=PadCollaterTraits,
    template=template_beside(__file__),
)
