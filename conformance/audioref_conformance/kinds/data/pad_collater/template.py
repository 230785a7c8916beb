"""Checks a collater that pads (wave, mel) items. Run: audioref check THIS_FILE"""

from typing import Any

import audioref
import audioref_conformance as ac


# Traits say what your collater has chosen; `audioref explain pad_collater` lists them all.
#   items:   "wave_mel" for pairs; "wave", "frames" (T, C) or "mel" (C, T) for a single sequence
#   order:   "longest_first", "kept" or "any"
#   log_mel: also check that the padding is no louder than `silence`
@ac.pad_collater(items="wave_mel", order="longest_first", log_mel=True, silence=-1.878)
def my_collater(items: list[Any]) -> Any:
    # Each item is (wave (n,), mel (80, T)). If your items have more fields, add stand-ins for them here.
    waves, mels, wave_lengths, mel_lengths = audioref.collate(items)  # Your collater goes here.
    # The padded fields, then their lengths. Leave the lengths out if you have none.
    return waves, mels, wave_lengths, mel_lengths
