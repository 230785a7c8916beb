"""Correct crop collaters that are written unlike the reference."""

import random
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import audioref_conformance as ac
from audioref_conformance.kinds.data.crop_collater.driver import Item


@ac.crop_collater(context=2)
def context_frames_in_numpy(max_frames: int, hop_size: int) -> Any:
    """Parallel WaveGAN's style: the mel reaches past the audio, with NumPy's global RNG, no pitch and no names."""

    def collate(items: list[Item]) -> dict[str, Any]:
        wavs, mels = [], []
        for item in items:
            wav, mel = item["wav"].cpu().numpy(), item["mel"].cpu().numpy()
            if len(wav) != len(mel) * hop_size or len(mel) < max_frames + 4:
                print("skipping", item["item_name"])
                continue
            start = np.random.randint(2, len(mel) - max_frames - 1)
            wavs.append(wav.reshape(-1, hop_size)[start : start + max_frames].ravel())
            mels.append(mel[start - 2 : start + max_frames + 2].T)
        return {"wavs": wavs, "mels": mels, "z": np.random.randn(len(wavs), max_frames * hop_size)} if wavs else {}

    return collate


@ac.crop_collater(max_frames=32, hop_size=256, bands=100, short_items="padded")
def fixed_segments(max_frames: int, hop_size: int) -> Any:
    """HiFi-GAN's style: fixed settings, Python's global RNG, and short items padded. It also sorts them."""

    def segment(item: Item) -> dict[str, Any]:
        frames = len(item["mel"])
        if len(item["wav"]) != 256 * frames or len(item["f0"]) != frames:
            raise RuntimeError(f"{item['item_name']}: lengths differ")
        start, missing = random.randint(0, max(0, frames - 32)), max(0, 32 - frames)
        return {
            "wavs": F.pad(item["wav"], (0, 256 * missing))[None, 256 * start : 256 * start + 8192],
            "mels": F.pad(item["mel"].T, (0, missing))[:, start : start + 32],
            "f0": F.pad(item["f0"], (0, missing))[None, start : start + 32],
            "item_name": item["item_name"],
        }

    return lambda items: torch.utils.data.default_collate(
        [segment(item) for item in sorted(items, key=lambda item: -len(item["mel"]))]
    )
