"""torchaudio's windowed-sinc resampler, with its defaults."""

import torchaudio.functional
from torch import Tensor

import audioref_conformance as ac


@ac.resampler(takes="tensor")
def torchaudio_resample(wave: Tensor, source_rate: int, target_rate: int) -> Tensor:
    return torchaudio.functional.resample(wave, source_rate, target_rate)
