"""librosa's resampler, which is soxr's with a length of its own."""

import librosa
import numpy as np

import audioref_conformance as ac


@ac.resampler(takes="array")
def librosa_resample(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    return librosa.resample(wave, orig_sr=source_rate, target_sr=target_rate)
