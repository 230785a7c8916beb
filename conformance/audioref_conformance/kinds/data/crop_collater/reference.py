"""The reference's crop collater, and what ``audioref diff`` compares a subject with."""

from typing import Any

import audioref
from audioref_conformance.kinds.data.crop_collater.contract import KIND
from audioref_conformance.kinds.data.crop_collater.driver import Cropper
from audioref_conformance.kinds.data.crop_collater.requirements import WHOLE
from audioref_conformance.kinds.data.crop_collater.traits import CropCollaterTrial
from audioref_conformance.kinds.toolkit import NotApplicable


@KIND.reference(whole_items=True, short_items="padded")
def crop_collater(max_frames: int | None, hop_size: int) -> Any:
    return audioref.CropCollater(max_frames, hop_size)


@KIND.baseline(tolerance=0, **WHOLE)
def _both(trial: CropCollaterTrial, hop_size: int, frames: list[int]) -> tuple[Any, Any]:
    """Whole items, since crops and noise are random."""
    if not trial.traits.whole_items or trial.traits.context:
        raise NotApplicable("crops are random, so only whole items without context can be compared")
    cropper = Cropper(trial, None, hop_size)
    items = cropper.items(frames)
    got, wanted = cropper.crop(items), cropper.read(audioref.CropCollater(None, hop_size)(items))
    contours = [key for key in ("pitches", "f0") if got.optional(key) is not None]
    actual, expected = (
        {"wavs": batch.wavs, "mels": batch.mels, **{key: batch.optional(key) for key in contours}}
        for batch in (got, wanted)
    )
    return actual, expected
