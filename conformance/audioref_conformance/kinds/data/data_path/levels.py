"""Places frames of features in time, whatever they are, by how their level follows that of a wave."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from audioref_conformance.kinds.data.data_path.traits import DataPathTraits

if TYPE_CHECKING:
    from audioref_conformance.kinds.data.data_path.rows import Row

# The lengths, in hops, of the windows that features may have been made with.
WINDOWS = (2, 2.5, 3, 4, 5, 6, 8)
# Frames are sought this many hops to either side of their place, in steps of a sixteenth.
REACH = 12
STEPS = 16
_FEWEST_FRAMES = 12
_MOST_FRAMES = 256


@dataclass(frozen=True)
class Frames:
    """The level of some of a row's frames.

    Attributes:
        count: How many frames the row has in all.
        indices: A stretch of those that lie well inside the audio.
        level: (len(indices),), with mean 0 and norm 1.
    """

    row: "Row"
    count: int
    indices: np.ndarray
    level: np.ndarray


class Fit(NamedTuple):
    """``offset`` is the sample on which frame 0 is centred, and ``level`` the wave's at the frames' places."""

    correlation: float
    offset: float
    level: np.ndarray


def as_matrix(features: np.ndarray | None, layout: str) -> np.ndarray | None:
    """(C, T), of the first channel if there are several."""
    if features is None or features.ndim == 0 or not features.size:
        return None
    features = np.atleast_2d(features.squeeze())
    matrix: np.ndarray = features[(0,) * (features.ndim - 2)]
    return matrix.T if layout == "TC" and len(matrix) > 1 else matrix


def channels_first(row: "Row", traits: DataPathTraits) -> np.ndarray | None:
    """The row's features as (C, T)."""
    if (features := as_matrix(row.features, traits.features_layout)) is None:
        return None
    expected = row.samples / (traits.hop_length or 1)
    suits = [abs(size - expected) <= WINDOWS[-1] for size in features.shape]
    return features.T if suits == [True, False] else features


def frame_levels(features: np.ndarray) -> np.ndarray:
    """Something like decibels (T,) for ``features`` (C, T), be they magnitudes, their logarithms or a cepstrum."""
    features = features.astype(np.float64)
    if features.min() >= 0:
        return np.log(features.mean(0) + 1e-6 * features.max() + 1e-30)
    spread = features.std(1)
    is_cepstrum = len(features) > 4 and spread[0] > 1.5 * spread[1:].max()
    return features[0] if is_cepstrum else features.mean(0)


def frames_of(row: "Row", traits: DataPathTraits, hop: float) -> Frames | None:
    """None if there are too few frames to place, or if their level is constant."""
    features = channels_first(row, traits)
    if features is None or not np.isfinite(features).all():
        return None
    count = features.shape[1]
    first, stop = int(row.sounding.start / hop) + 2, min(count - 1, int(row.sounding.stop / hop) - 1)
    # The last, since frames that drift have then drifted furthest.
    indices = np.arange(first, max(first, stop))[-_MOST_FRAMES:]
    if len(indices) < _FEWEST_FRAMES or not (level := _unit(frame_levels(features[:, indices]))).any():
        return None
    return Frames(row, count, indices, level)


def wave_level(wave: np.ndarray, hop: float, window: float) -> np.ndarray:
    """The logarithm of the power under a Hann window of ``window`` hops, at each sixteenth of a hop."""
    edges = np.round((np.arange(int(len(wave) / hop * STEPS) + 1) - 0.5) * hop / STEPS).clip(0).astype(int)
    energy = np.concatenate([[0], np.cumsum((wave - wave.mean()).astype(np.float64) ** 2)])
    power = np.diff(energy[edges])
    weights = np.hanning(2 * round(window * STEPS / 2) + 1) ** 2
    smooth = np.convolve(np.pad(power, len(weights) // 2, mode="reflect"), weights, "valid")
    return np.log(smooth + 1e-3 * smooth.mean() + 1e-30)


def fit_near(frames: Frames, hop: float, window: float, backwards: bool = False) -> Fit:
    """The best place for ``frames`` in the row's own audio, within ``REACH`` of where they belong."""
    assert frames.row.wave is not None
    level, margin = wave_level(frames.row.wave, hop, window), (REACH + 1) * STEPS
    padded = np.pad(level, margin, constant_values=np.median(level))
    shifts = np.arange(-REACH * STEPS, REACH * STEPS + 1)
    return _best(frames, padded[margin + shifts[:, None] + frames.indices * STEPS], shifts * hop / STEPS, backwards)


def fit_anywhere(frames: Frames, levels: Sequence[np.ndarray], hop: float, backwards: bool = False) -> tuple[int, Fit]:
    """The best of ``levels``, each from ``wave_level``, and the best place in it."""
    fits = []
    for level in levels:
        shifts = np.arange(-frames.indices[0] * STEPS, len(level) - frames.indices[-1] * STEPS, 2)
        candidates = level[shifts[:, None] + frames.indices * STEPS]
        fits.append(_best(frames, candidates, shifts * hop / STEPS, backwards))
    return max(enumerate(fits), key=lambda entry: entry[1].correlation)


def _best(frames: Frames, candidates: np.ndarray, offsets: np.ndarray, backwards: bool) -> Fit:
    """Played backwards, the frames fit only by chance, and so show how well chance does."""
    if not len(offsets):
        return Fit(0, 0, frames.level)
    candidates = _unit(candidates)
    correlations = candidates @ (frames.level[::-1] if backwards else frames.level)
    best = int(correlations.argmax())
    return Fit(float(correlations[best]), float(offsets[best]), candidates[best])


def _unit(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(-1, keepdims=True)
    norms = np.linalg.norm(centred, axis=-1, keepdims=True)
    return np.where(norms > 1e-9, centred / norms.clip(1e-9), 0)
