"""Checks a collater that takes random crops for a vocoder. Run: audioref check THIS_FILE"""

from typing import Any

import audioref
import audioref_conformance as ac


# Traits say what your collater has chosen; `audioref explain crop_collater` lists them all.
#   whole_items:          max_frames=None keeps whole items
#   short_items:          an item shorter than a crop is "padded" or "dropped"
#   max_frames, hop_size: give them here if your code fixes them
#   context:              frames that the mel has beyond the audio on each side
@ac.crop_collater(whole_items=True, short_items="padded")
def my_collater(max_frames: int | None, hop_size: int) -> Any:
    collater = audioref.CropCollater(max_frames, hop_size)  # Your collater goes here.

    def collate(items: list[dict[str, Any]]) -> dict[str, Any]:
        # Each item has item_name, wav (T·hop,), mel (T, 80), pitch (T,) and f0 (T,).
        # Return wavs (B, 1, F·hop) and mels (B, 80, F), and any of pitches, f0, z, item_name and lengths.
        return collater(items)

    return collate
