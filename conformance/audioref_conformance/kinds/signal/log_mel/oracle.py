"""Mel energies in float64, and whether a subject's values follow them.

Front ends compress energy in too many ways to list: logarithms of any base, floors added or clamped, decibels below the
peak, shifts, scales and clipping. All of these keep order. So a subject fits a convention when no cell with surely more
energy than another has a lower value. Among thousands of cells, an error of a fraction of a percent breaks that order.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from audioref_conformance.kinds.signal.log_mel.convention import Convention

_EPS = float(np.finfo(np.float32).eps)
# Vocoder front ends add up to this under the magnitude's root: HiFi-GAN 1e-9, VITS 1e-6.
_UNDER_THE_ROOT = 1e-6


@dataclass(frozen=True)
class Features:
    """A subject's output: float64 ``values`` (..., n_mels, frames), and the precision of the dtype that they had."""

    values: np.ndarray
    eps: float

    @property
    def rounding(self) -> float:
        """A few units in the last place of the largest value: for a floor, a logarithm, a shift and a scale."""
        return 8 * self.eps * float(np.abs(self.values[np.isfinite(self.values)]).max(initial=0))


class Oracle:
    """The mel energies of one wave (n,) under any convention."""

    def __init__(self, wave: np.ndarray) -> None:
        self._wave = wave.astype(np.float64)
        self._spectra: dict[Convention, tuple[np.ndarray, np.ndarray]] = {}

    def energies(self, convention: Convention, bands: slice = slice(None)) -> np.ndarray:
        """(bands, frames)."""
        magnitude, _ = self._spectrum(convention)
        return convention.filters(bands) @ magnitude**convention.power

    def bounds(self, convention: Convention, under_the_root: float = _UNDER_THE_ROOT) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that float32 arithmetic can make of each energy, (n_mels, frames)."""
        magnitude, error = self._spectrum(convention)
        least, most = (magnitude - error).clip(0) ** 2, (magnitude + error) ** 2
        if convention.power == 1:
            least, most = np.sqrt(least), np.sqrt(most + under_the_root)
        lower, upper = _filter_bounds(replace(convention, window="", pad_mode="", power=2))
        return lower @ least, upper @ most

    def _spectrum(self, convention: Convention) -> tuple[np.ndarray, np.ndarray]:
        key = replace(convention, filterbank_rate=0, f_min=0, f_max=None, mel_scale="", norm=None, power=2)
        key = replace(key, own_filters=None)
        if key not in self._spectra:
            frames = _cut_frames(self._wave, convention)
            magnitude = np.abs(np.fft.rfft(frames * convention.taper, convention.n_fft)).T
            # No bin exceeds √win_length times the frame's norm, and an FFT errs by a few roundings of its largest bin.
            self._spectra[key] = magnitude, 4 * _EPS * np.sqrt(convention.win_length * (frames**2).sum(axis=1))
        return self._spectra[key]


def find_inversion(features: Features, least: np.ndarray, most: np.ndarray) -> tuple[int, int] | None:
    """Flat indices of the worst pair of cells of which the first has more energy, but a lower value."""
    order = features.values.argsort(axis=None)
    values, least, most = features.values.ravel()[order], least.ravel()[order], most.ravel()[order]
    lower_cells = values.searchsorted(values - features.rounding)
    strongest_below = np.concatenate([[0], np.maximum.accumulate(least)])[lower_cells]
    excess = strongest_below / np.maximum(most, 1e-100)
    if excess.max(initial=0) <= 1:
        return None
    worst = excess.argmax()
    return int(order[least[: lower_cells[worst]].argmax()]), int(order[worst])


def _cut_frames(wave: np.ndarray, convention: Convention) -> np.ndarray:
    """(frames, win_length)."""
    emphasised = wave - convention.preemphasis * np.concatenate([[0], wave[:-1]])
    margin = convention.n_fft + abs(convention.shift)
    padded = np.pad(emphasised, margin, convention.pad_mode)  # type: ignore[call-overload]
    windows = np.lib.stride_tricks.sliding_window_view(padded, convention.win_length)
    return windows[margin + convention.first_sample :: convention.hop_length][: convention.count_frames(len(wave))]


@functools.lru_cache(maxsize=32)
def _filter_bounds(convention: Convention) -> tuple[np.ndarray, np.ndarray]:
    if own := convention.own_filters:
        # A sum of n terms errs by at most n roundings.
        slack = own.weights.shape[1] * _EPS * np.abs(own.weights)
        return own.weights - slack, own.weights + slack
    edges = convention.edges[:, None]
    # Edges computed in float32 go through a logarithm and back, which costs tens of roundings of 700 + f. Some
    # libraries also round half an odd rate down to whole hertz.
    hertz = 32 * _EPS * (700 + edges[2:]) + convention.filterbank_rate % 2 / 2
    slack = hertz / (edges[1:-1] - edges[:-2])
    triangles, gains = convention.triangles(), convention.gains
    return (triangles - slack).clip(0) * gains, (triangles + slack).clip(0) * gains
