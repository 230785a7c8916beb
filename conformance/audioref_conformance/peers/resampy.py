"""resampy, with its default filter."""

import numpy as np
import resampy

import audioref_conformance as ac


@ac.resampler(takes="array")
def resampy_resample(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    return resampy.resample(wave, source_rate, target_rate)
