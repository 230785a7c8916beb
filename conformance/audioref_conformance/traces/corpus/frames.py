"""Reads frames of features, whatever they are: which made recording they come from, and which are masked."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.signal

from audioref_conformance.traces.corpus.files import Take

# A wave's level is taken so many times in each hop.
STEPS = 16
# In hops. The level under a window of 2 or of 6 follows the level under this one closely.
_WINDOW = 3.5
# Places are tried so many times in each hop.
_PHASES = 4
_MOST_FRAMES = 1024
# With n independent frames, a correlation r comes by chance with a probability under (1 − r²)^((n − 2) / 2). A run
# tries fewer than 1e8 places in all, so one passes by chance with a probability under 1e8 · exp(−33), which is 5e-7.
_PROOF = 33
# Within a recording that is known, the true place is there to be found, and a wrong one raises no alarm.
_LIKELY = 6
# An even mix of two recordings has about 0.7.
_ALONE = 0.85


class Place(NamedTuple):
    """A recording, and about the sample of it on which frame 0 is centred."""

    recording: int
    start: int


def as_matrix(features: np.ndarray | None, layout: str) -> np.ndarray | None:
    """(C, T), of the first channel if there are several."""
    if features is None or features.ndim == 0 or not features.size:
        return None
    features = np.atleast_2d(features.squeeze())
    matrix: np.ndarray = features[(0,) * (features.ndim - 2)]
    return matrix.T if layout == "TC" and len(matrix) > 1 else matrix


def frame_levels(features: np.ndarray) -> np.ndarray:
    """Something like decibels (T,) for ``features`` (C, T), be they magnitudes, their logarithms or a cepstrum."""
    features = features.astype(np.float64)
    if features.min() >= 0:
        return np.log(features.mean(0) + 1e-6 * features.max() + 1e-30)
    spread = features.std(1)
    is_cepstrum = len(features) > 4 and spread[0] > 1.5 * spread[1:].max()
    return features[0] if is_cepstrum else features.mean(0)


def wave_level(wave: np.ndarray, hop: float, window: float) -> np.ndarray:
    """The logarithm of the power under a Hann window of ``window`` hops, at each sixteenth of a hop."""
    edges = np.round((np.arange(int(len(wave) / hop * STEPS) + 1) - 0.5) * hop / STEPS).clip(0).astype(int)
    energy = np.concatenate([[0], np.cumsum((wave - wave.mean()).astype(np.float64) ** 2)])
    power = np.diff(energy[edges])
    weights = np.hanning(2 * round(window * STEPS / 2) + 1) ** 2
    smooth = np.convolve(np.pad(power, len(weights) // 2, mode="reflect"), weights, "valid")
    return np.log(smooth + 1e-3 * smooth.mean() + 1e-30)


def locate(takes: tuple[Take, ...], features: np.ndarray, hop: int, named: int | None = None) -> Place | None:
    """The place whose level ``features`` (C, T) follow, if that is proven; or the likeliest in the ``named`` take."""
    if not np.isfinite(features).all() or len(heard := heard_frames(features)[:_MOST_FRAMES]) < 8:
        return None
    level = frame_levels(features[:, heard])
    if not level.std():
        return None
    pattern, mask = np.zeros((2, heard[-1] - heard[0] + 1))
    pattern[heard - heard[0]], mask[heard - heard[0]] = (level - level.mean()) / level.std(), 1
    levels, owners, starts = _levels(takes if named is None else takes[named : named + 1], hop)
    if len(levels) < len(mask):
        return None
    products, sums, squares = (
        scipy.signal.oaconvolve(series, weights[::-1], "valid") / len(heard)
        for series, weights in ((levels, pattern), (levels, mask), (levels**2, mask))
    )
    correlations = products / np.sqrt((squares - sums**2).clip(1e-3))
    place = int(correlations.argmax())
    correlation = min(float(correlations[place]), 0.9999)
    independent = len(heard) * hop / max(800, 0.8 * _WINDOW * hop)
    evidence = -(independent - 2) / 2 * math.log(1 - correlation**2)
    if correlation < _ALONE or evidence < (_PROOF if named is None else _LIKELY):
        return None
    middle = len(mask) // 2
    start = starts[place + middle] - (heard[0] + middle) * hop
    return Place(int(owners[place + middle]) if named is None else named, int(start))


def changing(features: np.ndarray) -> range:
    """The frames of ``features`` (C, T) before the run of equal ones, such as padding, with which they end."""
    differing = np.flatnonzero((features != features[:, -1:]).any(0))
    return range(differing[-1] + 1 if len(differing) else 0)


def masks(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames, and the bands, of ``features`` (C, T) that are flat. Padding at the end is left out."""
    features = features[:, : changing(features).stop]
    is_blank = _is_blank(features)
    clear = features[:, ~is_blank]
    return np.flatnonzero(is_blank), np.flatnonzero((clear == clear[:, :1]).all(1))


def _is_blank(features: np.ndarray) -> np.ndarray:
    """For each frame, whether it is flat or repeats, as padding and masks do."""
    is_blank = np.zeros(features.shape[1], bool)
    is_blank[:-1] = (features[:, :-1] == features[:, 1:]).all(0)
    return is_blank | (features == features[0]).all(0) if len(features) > 1 else is_blank


def heard_frames(features: np.ndarray) -> np.ndarray:
    """The frames that lie clear of the ends, of padding and of masks."""
    is_blank = _is_blank(features)
    is_blank[[0, -1]] = True
    return np.flatnonzero(~scipy.ndimage.maximum_filter1d(is_blank, 7))


@functools.lru_cache(maxsize=64)
def _levels(takes: tuple[Take, ...], hop: int) -> np.ndarray:
    """(3, n): the level of every recording at each hop and from each phase, end to end; its recording; its sample."""
    parts = [np.empty((3, 0))]
    for recording, take in enumerate(takes):
        level = np.empty(0) if take.silent else wave_level(take.signal.wave, hop, _WINDOW)
        table = np.stack([level, np.full(len(level), recording), np.arange(len(level)) * hop / STEPS])
        parts += [table[:, phase::STEPS] for phase in range(0, STEPS, STEPS // _PHASES)]
    return np.concatenate(parts, 1)
