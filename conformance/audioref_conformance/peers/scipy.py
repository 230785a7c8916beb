"""SciPy's polyphase and FFT resamplers."""

import numpy as np
import scipy.signal

import audioref_conformance as ac


@ac.resampler(takes="array")
def resample_poly(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    return scipy.signal.resample_poly(wave, target_rate, source_rate)


@ac.resampler(takes="array")
def resample(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    return scipy.signal.resample(wave, round(len(wave) * target_rate / source_rate))
