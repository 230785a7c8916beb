"""The definition of log-mel features: one clip, a frame at a time, in float64.

``LogMel`` takes its window and filters from here, and computes the rest faster in ``waves``, ``batched`` and
``blocked``. Its docstring describes the settings.
"""

import math
from typing import Literal

import numpy as np

# Slaney's scale is linear up to 1 kHz (15 mel), then takes 27 equal steps for each factor of 6.4.
_KNEE_HZ = 1000.0
_KNEE_MEL = 15.0
_LOG_STEP = math.log(6.4) / 27


def log_mel(
    wave: np.ndarray,
    *,
    sample_rate: int,
    n_fft: int,
    win_length: int,
    hop_length: int,
    n_mels: int,
    f_min: float,
    f_max: float,
    mel_scale: str,
    norm: str | None,
    power: float,
    magnitude_eps: float,
    padding: str,
    pad_mode: Literal["reflect", "constant"],
    log_base: float,
    floor: float,
    floor_mode: str,
    mean: float,
    std: float,
) -> np.ndarray:
    """(n,) → (n_mels, frames)."""
    window = centred_hann(win_length, n_fft)
    filters = mel_filters(sample_rate, n_fft, band_edges(f_min, f_max, n_mels, mel_scale), norm)

    # An empty clip has nothing to reflect, and is padded with zeros.
    padded = np.pad(wave, pad_width(padding, n_fft, hop_length), pad_mode if len(wave) else "constant")

    starts = range(0, len(padded) - n_fft + 1, hop_length)
    mel = np.zeros((n_mels, len(starts)))
    for t, start in enumerate(starts):
        frame = padded[start : start + n_fft]
        spectrum = np.fft.rfft(frame * window)
        magnitude = np.sqrt(np.abs(spectrum) ** 2 + magnitude_eps)
        mel[:, t] = filters @ magnitude**power

    floored = mel + floor if floor_mode == "add" else np.maximum(mel, floor)
    logarithm = np.log(floored) / math.log(log_base)
    return (logarithm - mean) / std


def pad_width(padding: str, n_fft: int, hop_length: int) -> int:
    """The samples added at each end of a clip."""
    if padding == "center":
        return n_fft // 2
    if padding == "hifigan":
        return (n_fft - hop_length) // 2
    return 0


def centred_hann(win_length: int, n_fft: int) -> np.ndarray:
    """(n_fft,): a periodic Hann window with zeros on both sides."""
    margin = n_fft - win_length
    return np.pad(np.hanning(win_length + 1)[:-1], (margin // 2, margin - margin // 2))


def band_edges(f_min: float, f_max: float, n_mels: int, scale: str) -> np.ndarray:
    """(n_mels + 2,) frequencies in Hz, evenly spaced in mel. Band m rises from edge m and ends at edge m + 2."""
    mels = np.linspace(_to_mel(f_min, scale), _to_mel(f_max, scale), n_mels + 2)
    if scale == "htk":
        edges = 700 * np.expm1(mels)
    else:
        edges = _KNEE_HZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) * _LOG_STEP))
    edges[[0, -1]] = f_min, f_max
    return edges


def mel_filters(sample_rate: int, n_fft: int, edges: np.ndarray, norm: str | None) -> np.ndarray:
    """(n_mels, n_fft // 2 + 1) weights: triangles of height 1, or with ``norm="slaney"`` of area 1 in Hz."""
    frequencies = np.fft.rfftfreq(n_fft, 1 / sample_rate)
    filters = np.stack([np.interp(frequencies, edges[m : m + 3], [0, 1, 0]) for m in range(len(edges) - 2)])
    if norm == "slaney":
        filters *= (2 / (edges[2:] - edges[:-2]))[:, None]
    return filters


def _to_mel(hz: float, scale: str) -> float:
    if scale == "htk":
        return math.log1p(hz / 700)  # HTK's constant factor cancels out of evenly spaced edges
    return _KNEE_MEL * hz / _KNEE_HZ if hz < _KNEE_HZ else _KNEE_MEL + math.log(hz / _KNEE_HZ) / _LOG_STEP
