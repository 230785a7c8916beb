"""The analysis window and the triangular mel filters, in float64."""

import math

import numpy as np

# Slaney's scale is linear up to 1 kHz (15 mel), then takes 27 equal steps for each factor of 6.4.
_KNEE_HZ = 1000.0
_KNEE_MEL = 15.0
_LOG_STEP = math.log(6.4) / 27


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
