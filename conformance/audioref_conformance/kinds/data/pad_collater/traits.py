"""The variations that a subject of the kind ``pad_collater`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class PadCollaterTraits(Traits):
    items: Literal["wave", "frames", "mel", "wave_mel"] = trait(
        "What an item is: a wave or ids (n,), frames (T, C), a mel (C, T), or a (wave, mel) pair.", default="wave_mel"
    )
    order: Literal["any", "kept", "longest_first"] = trait("The order of the rows.", default="any")
    side: Literal["right", "left"] = trait("Where the padding goes.", default="right", bears_on=("content", "padding"))
    pad_value: float | None = trait(
        "What is padded with (of a pair, the mel). None allows any one value.", default=None
    )
    constant_padding: bool = trait("False if it pads by repeating or mirroring the item.", default=True)
    log_mel: bool = trait("Whether the frames are log-mels.", default=False)
    silence: float = trait("The highest log-mel value that counts as silence.", default=-1.0)
    dtypes: tuple[str, ...] = trait(
        "The dtypes that it takes and keeps, by name. Most checks use the first.", default=("float32",)
    )
    takes_arrays: bool = trait("Whether it takes NumPy arrays as well as tensors.", default=False)
    takes_leading_axis: bool = trait("Whether it takes waves (1, n) and mels (1, C, T) too.", default=False)
    bands: int = trait("C, the values in a frame.", default=80)
    hop_size: int = trait("A pair's samples per frame.", default=256)


PadCollaterTrial = Trial[PadCollaterTraits]
