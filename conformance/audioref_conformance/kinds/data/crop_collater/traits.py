"""The variations that a subject of the kind ``crop_collater`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class CropCollaterTraits(Traits):
    max_frames: int | None = trait("The crop's frames, if it takes only one number.", default=None)
    hop_size: int | None = trait("The hop, if it takes only one.", default=None)
    bands: int = trait("C, the values in a frame.", default=80)
    context: int = trait(
        "Frames that the mel has beyond the audio, on each side.",
        default=0,
        bears_on=("length", "aligned", "all_starts", "exact_fit"),
        tries=range(9),
    )
    whole_items: bool = trait("Whether max_frames=None keeps whole items, padded on the right.", default=False)
    short_items: Literal["dropped", "padded", "never_given"] = trait(
        "What becomes of an item shorter than a crop.", default="dropped"
    )
    silence: float = trait("The highest log-mel value that counts as silence.", default=-1.0)
    log_mel: bool = trait("False if the frames aren't log-mels, so that 0 is fit to pad them.", default=True)


CropCollaterTrial = Trial[CropCollaterTraits]
