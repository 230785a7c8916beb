"""Places frames of features in time, whatever they are, by how their level follows that of a wave."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from audioref_conformance.kinds.data.file_items.rows import FileRow
from audioref_conformance.kinds.data.file_items.traits import FileItemTraits
from audioref_conformance.traces.corpus.frames import STEPS, as_matrix, frame_levels, wave_level

# The lengths, in hops, of the windows that features may have been made with.
WINDOWS = (2, 2.5, 3, 4, 5, 6, 8)
# Frames are sought this many hops to either side of their place.
REACH = 12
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

    row: FileRow
    count: int
    indices: np.ndarray
    level: np.ndarray


class Fit(NamedTuple):
    """``offset`` is the sample on which frame 0 is centred."""

    correlation: float
    offset: float


def channels_first(row: FileRow, traits: FileItemTraits) -> np.ndarray | None:
    """The row's features as (C, T)."""
    if (features := as_matrix(row.features, traits.features_layout)) is None:
        return None
    expected = row.samples / (traits.hop_length or 1)
    suits = [abs(size - expected) <= WINDOWS[-1] for size in features.shape]
    return features.T if suits == [True, False] else features


def frames_of(row: FileRow, traits: FileItemTraits, hop: float) -> Frames | None:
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
        return Fit(0, 0)
    correlations = _unit(candidates) @ (frames.level[::-1] if backwards else frames.level)
    best = int(correlations.argmax())
    return Fit(float(correlations[best]), float(offsets[best]))


def _unit(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(-1, keepdims=True)
    norms = np.linalg.norm(centred, axis=-1, keepdims=True)
    return np.where(norms > 1e-9, centred / norms.clip(1e-9), 0)
