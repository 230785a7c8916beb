"""python-soxr, at its default quality."""

import numpy as np
import soxr

import audioref_conformance as ac


@ac.resampler(takes="array")
def soxr_resample(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    return soxr.resample(wave, source_rate, target_rate)
