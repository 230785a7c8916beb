"""The contract of a pad collater."""

from audioref_conformance.kinds.pad_collater.batches import collated
from audioref_conformance.kinds.toolkit import Kind, Trait, Trial


def _smoke(trial: Trial) -> None:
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
    traits={
        "items": Trait(
            "wave_mel",
            "What an item is: a wave or ids (n,), frames (T, C), a mel (C, T), or a (wave, mel) pair.",
            choices=("wave", "frames", "mel", "wave_mel"),
        ),
        "order": Trait("any", "The order of the rows.", choices=("any", "kept", "longest_first")),
        "side": Trait("right", "Where the padding goes.", choices=("right", "left")),
        "pad_value": Trait(
            None, "What is padded with (of a pair, the mel). None allows any one value.", types=(float, type(None))
        ),
        "constant_padding": Trait(True, "False if it pads by repeating or mirroring the item."),
        "log_mel": Trait(False, "Whether the frames are log-mels."),
        "silence": Trait(-1.0, "The highest log-mel value that counts as silence."),
        "dtypes": Trait(("float32",), "The dtypes that it takes and keeps, by name. Most checks use the first."),
        "takes_arrays": Trait(False, "Whether it takes NumPy arrays as well as tensors."),
        "takes_leading_axis": Trait(False, "Whether it takes waves (1, n) and mels (1, C, T) too."),
        "bands": Trait(80, "C, the values in a frame."),
        "hop_size": Trait(256, "A pair's samples per frame."),
    },
)
