"""A vocoder item whose wave, mel, pitch and f0 are known to cover the same frames."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from audioref.collation._tensors import as_signal, as_wave

DTYPES = {"mel": torch.float32, "wav": torch.float32, "pitch": torch.int64, "f0": torch.float32}
CONTOURS = ("pitch", "f0")


def aligned_fields(item: Any, hop_size: int, name: str) -> dict[str, Tensor]:
    """``mel`` (T, C), ``wav`` (T·hop,) and, where the item has them, ``pitch`` and ``f0`` (T,), in their own dtypes.

    Args:
        item: A mapping with those keys.
        hop_size: Samples per frame.
        name: What errors call the item.
    """
    if not isinstance(item, Mapping):
        raise TypeError(f"{name} must be a dict, got {type(item).__name__}")
    for key in ("item_name", "wav", "mel"):
        if key not in item:
            raise ValueError(f"{name} has no {key!r}; its keys are {list(item)}")
    name = f"{name} ({item['item_name']!r})"
    mel = as_signal(item["mel"], f"the mel of {name}", ("frames", "bands"))
    wav = as_wave(item["wav"], f"the wav of {name}")
    frames, samples = mel.shape[0], wav.shape[0]
    if samples != frames * hop_size:
        hint = "; the mel seems to be (bands, frames): transpose it" if samples == mel.shape[1] * hop_size else ""
        raise ValueError(
            f"{name} is misaligned: {frames} frames at hop_size {hop_size} need {frames * hop_size} samples, "
            f"but its wav has {samples}{hint}"
        )
    fields = {"mel": mel, "wav": wav}
    for key in CONTOURS:
        if item.get(key) is not None:
            fields[key] = as_signal(item[key], f"the {key} of {name}", ("frames",))
            if fields[key].shape[0] != frames:
                raise ValueError(f"{name} is misaligned: its mel has {frames} frames, its {key} {fields[key].shape[0]}")
    return fields
