"""Band-limited resampling to an exact length."""

import numpy as np

RESAMPLERS = ("fft", "soxr")


def fit_length(samples: np.ndarray, length: int) -> np.ndarray:
    """``samples`` (n,) cut, or padded with zeros on the right, to (length,)."""
    if len(samples) >= length:
        return samples[:length]
    padded = np.zeros(length, samples.dtype)
    padded[: len(samples)] = samples
    return padded


def resample(samples: np.ndarray, source_rate: int, target_rate: int, length: int, resampler: str) -> np.ndarray:
    """Float32 ``samples`` (n,) at ``source_rate`` Hz as (length,) at ``target_rate`` Hz.

    ``length`` should be n · target_rate / source_rate to within rounding: the FFT method stretches to fit it.
    """
    if source_rate == target_rate:
        return fit_length(samples, length)
    # Importing scipy.signal takes about a second, which spawned workers should pay only if they use it.
    if resampler == "soxr":
        import soxr

        return fit_length(soxr.resample(samples, source_rate, target_rate), length)
    import scipy.signal

    return scipy.signal.resample(samples, length).astype(np.float32, copy=False)
