"""The traits that ``dataset`` and ``pipeline`` share."""

from typing import Literal

from audioref_conformance.kinds.data.file_items.fields import Field
from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class FileItemTraits(Traits):
    sample_rate: int = trait("The rate of the audio that it gives, in Hz.", minimum=1000)
    audio: Field | None = trait(
        "Where the wave is: a key, an attribute or an index, a tuple of them, or a function. Left out, it is sought.",
        default=None,
    )
    name: Field | None = trait(
        "Likewise, a text with the file's stem in it, or the file's index in `paths`, plain or one-hot. "
        "Left out, a text is sought.",
        default=None,
    )
    features: Field | None = trait(
        "Likewise, frames made from the wave, such as a mel spectrogram. They identify an item that has no audio, "
        "and are then sought if left out.",
        default=None,
    )
    hop_length: int | None = trait("Samples for each frame of `features`.", default=None, minimum=1)
    features_layout: Literal["CT", "TC"] = trait(
        "The axes of an item's features. The other order is taken where only it suits their shape.", default="CT"
    )
    frame_offset: int | None = trait(
        "The sample of the wave on which frame 0 is centred. Left out, any usual padding is accepted.", default=None
    )
    resamples: bool = trait("False if its files are always at `sample_rate`.", default=True)
    stereo: bool = trait("False if its files are always mono.", default=True)
    seconds: float | None = trait(
        "How long a usual file is. Left out, a length is found that it reads and crops.", default=None, minimum=0.1
    )
    shortest: float = trait("No file of its is shorter, in seconds.", default=0.0, minimum=0)
    held_out: float = trait(
        "The share of the files that it sets aside, as for validation.",
        default=0.0,
        minimum=0,
    )
    crops_anywhere: bool = trait("False if its crops are meant to keep to a part of the file.", default=True)
    format: Literal["wav", "flac"] = trait("The files' format. Both have 16 bits.", default="wav")


FileItemTrial = Trial[FileItemTraits]
