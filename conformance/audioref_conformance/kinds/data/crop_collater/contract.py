"""The contract of a crop collater."""

from audioref_conformance.kinds.data.crop_collater.driver import Cropper
from audioref_conformance.kinds.data.crop_collater.traits import CropCollaterTraits, CropCollaterTrial
from audioref_conformance.kinds.toolkit import Kind, template_beside


def _smoke(trial: CropCollaterTrial) -> None:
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
    traits=CropCollaterTraits,
    template=template_beside(__file__),
)
