"""Finds which made recording some frames of features come from, for items that hold no audio."""

import functools
import math

import numpy as np
import scipy.ndimage
import scipy.signal

from audioref_conformance.kinds.data.data_path.corpus import Take
from audioref_conformance.kinds.data.data_path.levels import STEPS, frame_levels, wave_level

# In hops. The level under a window of 2 or of 6 follows the level under this one closely.
_WINDOW = 3.5
# Places are tried so many times in each hop.
_PHASES = 4
_MOST_FRAMES = 1024
# With n independent frames, a correlation r comes by chance with a probability under (1 − r²)^((n − 2) / 2). A run
# tries fewer than 1e8 places in all, so one passes by chance with a probability under 1e8 · exp(−33), which is 5e-7.
_PROOF = 33
# An even mix of two recordings has about 0.7.
_ALONE = 0.85


def trace(takes: tuple[Take, ...], features: np.ndarray, hop: int) -> int | None:
    """The recording whose level ``features`` (C, T) follow, if that is proven."""
    if not np.isfinite(features).all() or len(heard := _heard(features)[:_MOST_FRAMES]) < 8:
        return None
    level = frame_levels(features[:, heard])
    if not level.std():
        return None
    pattern, mask = np.zeros((2, heard[-1] - heard[0] + 1))
    pattern[heard - heard[0]], mask[heard - heard[0]] = (level - level.mean()) / level.std(), 1
    levels, owners = _levels(takes, hop)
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
    is_proven = correlation >= _ALONE and -(independent - 2) / 2 * math.log(1 - correlation**2) > _PROOF
    return int(owners[place + len(mask) // 2]) if is_proven else None


def changing(features: np.ndarray) -> range:
    """The frames of ``features`` (C, T) before the run of equal ones, such as padding, with which they end."""
    differing = np.flatnonzero((features != features[:, -1:]).any(0))
    return range(differing[-1] + 1 if len(differing) else 0)


def _heard(features: np.ndarray) -> np.ndarray:
    """The frames that lie clear of the ends, and of padding and masks, which are flat or repeat."""
    is_blank = np.ones(features.shape[1], bool)
    is_blank[1:-1] = (features[:, 1:-1] == features[:, 2:]).all(0)
    if len(features) > 1:
        is_blank |= (features == features[0]).all(0)
    return np.flatnonzero(~scipy.ndimage.maximum_filter1d(is_blank, 7))


@functools.lru_cache(maxsize=8)
def _levels(takes: tuple[Take, ...], hop: int) -> tuple[np.ndarray, np.ndarray]:
    """The level of every recording at each hop and from each phase, end to end; and the recording of each value."""
    parts = [
        (level[phase::STEPS], recording)
        for recording, take in enumerate(takes)
        if not take.silent
        for level in [wave_level(take.signal.wave, hop, _WINDOW)]
        for phase in range(0, STEPS, STEPS // _PHASES)
    ]
    owners = np.repeat([recording for _, recording in parts], [len(level) for level, _ in parts])
    return np.concatenate([level for level, _ in parts]), owners
