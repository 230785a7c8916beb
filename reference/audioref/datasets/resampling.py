"""Band-limited resampling to an exact length."""

import math
import warnings
from fractions import Fraction
from typing import TypeVar

import numpy as np
import torch

from audioref._arguments import check_choice, check_int

__all__ = ["resample"]

RESAMPLERS = ("fft", "soxr")
# From here, an FFT whose length has a large prime factor needs hundreds of MiB, and soon gigabytes.
_LONG_FFT = 2**22
# How far soxr's filter reaches to each side, in samples at the lower rate.
_FILTER_REACH = 128

Wave = TypeVar("Wave", np.ndarray, torch.Tensor)


def resample(wave: Wave, source_rate: int, target_rate: int, method: str = "soxr") -> Wave:
    """``wave`` (..., n) at ``source_rate`` Hz as a new wave (..., m) at ``target_rate`` Hz, with no delay.

    m is n · target_rate / source_rate, computed exactly and rounded half to even, and at least 1 unless n is 0.

    Args:
        wave: A floating-point array or tensor. The result has its type, dtype and device. The work is done on the CPU,
            and passes no gradient.
        method: "soxr" takes the wave to lie between silences. "fft" takes it for one period of a periodic signal, so
            that each end rings with the other, and keeps all that lies below the lower Nyquist frequency.
    """
    source_rate = check_int("source_rate", source_rate, 1)
    target_rate = check_int("target_rate", target_rate, 1)
    check_choice("method", method, RESAMPLERS)
    if isinstance(wave, torch.Tensor):
        if wave.requires_grad and torch.is_grad_enabled():
            raise ValueError("resample passes no gradient: give it wave.detach()")
        widened = wave.float() if wave.dtype == torch.bfloat16 else wave  # NumPy has no bfloat16
        return torch.from_numpy(resample(widened.numpy(force=True), source_rate, target_rate, method)).to(wave)
    if not isinstance(wave, np.ndarray):
        raise TypeError(f"wave must be a NumPy array or a tensor, got {type(wave).__name__}")
    if wave.dtype.kind != "f":
        raise TypeError(f"wave must hold floating-point samples, got {wave.dtype}")
    if wave.ndim == 0:
        raise ValueError("wave must have time on its last axis, got a scalar")

    count = wave.shape[-1]
    length = max(1, round(Fraction(count * target_rate, source_rate))) if count else 0
    if wave.ndim == 1 and wave.dtype == np.float32 and count and source_rate != target_rate:  # spares a copy
        return resample_to_length(wave, source_rate, target_rate, length, method)
    result = np.empty((*wave.shape[:-1], length), wave.dtype)
    if result.size:
        precision = np.float64 if wave.itemsize > 4 else np.float32
        for row in np.ndindex(wave.shape[:-1]):
            samples = wave[row].astype(precision, copy=False)
            result[row] = resample_to_length(samples, source_rate, target_rate, length, method)
    return result


def resample_to_length(samples: np.ndarray, source_rate: int, target_rate: int, length: int, method: str) -> np.ndarray:
    """Float32 or float64 ``samples`` (n,) at ``source_rate`` Hz as (length,) at ``target_rate`` Hz.

    ``length`` should be n · target_rate / source_rate to within rounding: the FFT method stretches to fit it.
    """
    if source_rate == target_rate:
        return fit_length(samples, length)
    # Importing scipy.signal takes about a second, which spawned workers should pay only if they use it.
    if method == "soxr":
        import soxr

        return fit_length(soxr.resample(samples, source_rate, target_rate), length)
    import scipy.fft
    import scipy.signal

    if any(n > _LONG_FFT and scipy.fft.next_fast_len(n) != n for n in (len(samples), length)):
        warnings.warn(
            f"Resampling over {_LONG_FFT:,} samples in one FFT of an awkward length can take many seconds and "
            'gigabytes. Pass resampler="soxr" to the dataset, or method="soxr" to resample.',
            stacklevel=3,
        )
    return scipy.signal.resample(samples, length).astype(samples.dtype, copy=False)


def context_frames(source_rate: int, target_rate: int) -> int:
    """How many frames ``resample_window`` wants on each side of a window."""
    if source_rate == target_rate:
        return 0
    return math.ceil(_FILTER_REACH * source_rate / min(source_rate, target_rate))


def resample_window(samples: np.ndarray, start: int, source_rate: int, target_rate: int, length: int) -> np.ndarray:
    """The (length,) samples at ``target_rate`` Hz that begin at frame ``start`` of ``samples`` (n,), by soxr.

    A window that is resampled alone has a step at each end, and rings there. So ``samples`` holds the frames around it
    too. Where the recording has none, its first or last value is held.
    """
    # The window must begin on a frame at which the two rates' samples coincide.
    period = source_rate // math.gcd(source_rate, target_rate)
    context = context_frames(source_rate, target_rate)
    lead = context + -context % period
    padded = np.empty(lead + math.ceil(length * source_rate / target_rate) + context, samples.dtype)
    first = lead - start
    samples = samples[: len(padded) - first]
    end = first + len(samples)
    padded[:first], padded[first:end], padded[end:] = samples[0], samples, samples[-1]
    skipped = lead * target_rate // source_rate
    return resample_to_length(padded, source_rate, target_rate, skipped + length, "soxr")[skipped:]


def fit_length(samples: np.ndarray, length: int) -> np.ndarray:
    """``samples`` (n,) cut, or padded with zeros on the right, to (length,)."""
    if len(samples) >= length:
        return samples[:length]
    padded = np.zeros(length, samples.dtype)
    padded[: len(samples)] = samples
    return padded
