"""Correct pad collaters that are written unlike the reference."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import audioref_conformance as ac


@ac.pad_collater(order="longest_first", log_mel=True, silence=-11.5, bands=100, hop_size=300)
def rounds_up_to_whole_decoder_steps(items: list[tuple[Tensor, Tensor]]) -> Any:
    """Tacotron's style: fixed settings, a list sorted in place, spare padding, a channel axis, lengths as lists."""
    items.sort(key=lambda item: len(item[0]), reverse=True)
    frames = -(-items[0][1].shape[1] // 4) * 4
    print("padding to", frames)
    waves = torch.stack([F.pad(wave, (0, frames * 300 - len(wave))) for wave, _ in items])
    mels = torch.stack([F.pad(mel, (0, frames - mel.shape[1]), value=np.log(1e-5)) for _, mel in items])
    return [waves[:, None], mels, [len(wave) for wave, _ in items], [mel.shape[1] for _, mel in items]]


@ac.pad_collater(items="wave", side="left", pad_value=-100, dtypes=("int64",))
def token_lists(items: list[Tensor]) -> Any:
    longest = max(map(len, items))
    return [[-100] * (longest - len(item)) + item.tolist() for item in items]


@ac.pad_collater(items="mel", constant_padding=False, log_mel=True, bands=1, dtypes=("float64", "float32"))
def repeats_short_items_in_numpy(items: list[Tensor]) -> Any:
    """Speaker verification's style."""
    lengths = np.array([item.shape[1] for item in items], np.int32)
    mels = [np.pad(item.cpu().numpy(), [(0, 0), (0, lengths.max() - item.shape[1])], "wrap") for item in items]
    return np.stack(mels), lengths
