"""The copied mel front end, whose filters are built for 16 kHz whatever the audio's rate."""

import numpy as np
import torch

from audioref.datasets import mel
from audioref.features import LogMel
from audioref.features.waves import as_wave

_FRONT_END = LogMel(24_000, filterbank_rate=16_000)


def preprocess(wave: torch.Tensor | np.ndarray) -> torch.Tensor:
    """(n,) → float32 (1, 80, 1 + n // 300), with the 16 kHz filters that the published checkpoints expect."""
    return _FRONT_END(as_wave(wave).float()).unsqueeze(0)


class PseudoDataset(mel.PseudoDataset):
    """100 clips of noise at ``sr`` Hz, lasting ``range`` seconds, with the mels of ``preprocess``.

    As in the copied code, ``list_path`` is not read. ``audioref.MelDataset`` reads lists of real recordings.
    """

    def __init__(self, list_path: object = None, sr: int = 24_000, range: tuple[float, float] = (1, 30)) -> None:
        if not isinstance(range, tuple | list) or len(range) != 2:
            raise ValueError(f"range must be (shortest, longest) in seconds, got {range!r}")
        features = LogMel(sr, filterbank_rate=_FRONT_END.filterbank_rate)
        super().__init__(sample_rate=sr, min_duration=range[0], max_duration=range[1], features=features)
