"""librosa's mel spectrogram, in decibels."""

from collections.abc import Callable
from typing import Any

import librosa
import numpy as np
from torch import Tensor

import audioref_conformance as ac

FrontEnd = Callable[[Tensor], np.ndarray]
_CONVENTION: dict[str, Any] = {"mel_scale": "slaney", "norm": "slaney", "power": 2, "window": "hann", "log": "db"}


def _in_decibels(settings: tuple[int, ...], top_db: float | None) -> FrontEnd:
    sizes: dict[str, Any] = dict(zip(["sr", "n_fft", "win_length", "hop_length", "n_mels"], settings, strict=True))
    return lambda y: librosa.power_to_db(librosa.feature.melspectrogram(y=y.cpu().numpy(), **sizes), top_db=top_db)


@ac.log_mel(**_CONVENTION, batched=False)
def melspectrogram(*settings: int) -> FrontEnd:
    return _in_decibels(settings, top_db=80)


@ac.log_mel(**_CONVENTION)
def melspectrogram_of_a_batch(*settings: int) -> FrontEnd:
    """The default ``top_db=80`` counts from the peak of the whole array."""
    return _in_decibels(settings, top_db=80)


@ac.log_mel(**_CONVENTION)
def melspectrogram_without_top_db(*settings: int) -> FrontEnd:
    return _in_decibels(settings, top_db=None)
