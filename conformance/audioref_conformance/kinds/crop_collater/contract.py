"""The contract of a crop collater."""

from audioref_conformance.kinds.crop_collater.crops import Cropper
from audioref_conformance.kinds.toolkit import Kind, Trait, Trial


def _smoke(trial: Trial) -> None:
    cropper = Cropper(trial, trial.traits.max_frames or 8, trial.traits.hop_size or 4)
    cropper.crop(cropper.items([20, 30]))


KIND = Kind(
    name="crop_collater",
    summary="Cuts a random crop out of each recording, with the frames that belong to it.",
    arguments=("max_frames", "hop_size"),
    returns=(
        "a function from a list of items to a dict. An item holds `item_name`, `wav` (T·hop,), `mel` (T, C), `pitch` "
        "and `f0` (T,). The dict holds `wavs` (B, 1, F·hop) and `mels` (B, C, F), and optionally `pitches` and `f0` "
        "(B, F), noise `z`, `item_name` and `lengths`"
    ),
    smoke=_smoke,
    traits={
        "max_frames": Trait(None, "The crop's frames, if it takes only one number.", types=(int, type(None))),
        "hop_size": Trait(None, "The hop, if it takes only one.", types=(int, type(None))),
        "bands": Trait(80, "C, the values in a frame."),
        "context": Trait(0, "Frames that the mel has beyond the audio, on each side."),
        "whole_items": Trait(False, "Whether max_frames=None keeps whole items, padded on the right."),
        "short_items": Trait(
            "dropped", "What becomes of an item shorter than a crop.", choices=("dropped", "padded", "never_given")
        ),
    },
)
