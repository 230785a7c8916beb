"""Broken resamplers."""

import math

import numpy as np

from audioref_conformance.kinds.signal.resampler.contract import KIND


def _polyphase(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    import scipy.signal

    return scipy.signal.resample_poly(wave, target_rate, source_rate)


@KIND.fault("length", takes="array")
def length_from_a_float_ratio(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    """Truncates n times the ratio, which floating point may put just under a whole number."""
    return _polyphase(wave, source_rate, target_rate)[: int(len(wave) * (target_rate / source_rate))]


@KIND.fault("keeps_pitch", takes="array")
def rates_in_whole_kilohertz(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    """Takes 44.1 kHz for 44 kHz, and then fixes the length."""
    result = _polyphase(wave, source_rate // 1000, target_rate // 1000)
    return np.resize(result, math.ceil(len(wave) * target_rate / source_rate))


@KIND.fault("keeps_level", takes="array")
def spectrum_not_rescaled(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    """Cuts or pads the spectrum, and forgets that the inverse FFT divides by the new length."""
    return np.fft.irfft(np.fft.rfft(wave), round(len(wave) * target_rate / source_rate))


@KIND.fault("aligned", "same_rate", takes="array")
def filter_delay_left_in(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    """Doesn't take off the delay of its filter."""
    result = _polyphase(wave, source_rate, target_rate)
    return np.pad(result, (10, 0))[: len(result)]


@KIND.fault("no_aliasing", "no_images", takes="array")
def linear_interpolation(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    """Interpolates between samples, with no filter."""
    places = np.arange(len(wave) * target_rate // source_rate) * source_rate / target_rate
    return np.interp(places, np.arange(len(wave)), wave)


_first_source_rates: dict[int, int] = {}


@KIND.fault("call_order", takes="array")
def cached_by_target_rate(wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    """Keeps one resampler for each target rate, built for the first source rate that it met."""
    if source_rate == target_rate:
        return wave
    return _polyphase(wave, _first_source_rates.setdefault(target_rate, source_rate), target_rate)
