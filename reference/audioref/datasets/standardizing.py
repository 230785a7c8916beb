"""Mean 0 and deviation 1, for every finite input."""

import numpy as np


def standardize_exactly(samples: np.ndarray) -> np.ndarray:
    """Float64 ``samples`` of any shape with mean 0 and population deviation 1. Constant input gives zeros."""
    samples = np.asarray(samples, np.float64)
    if samples.size == 0 or samples.min() == samples.max():
        return np.zeros_like(samples)
    centred = samples - samples.mean()
    centred /= np.abs(centred).max()  # so that the squares neither overflow nor vanish
    return centred / centred.std()


def standardize_clip(samples: np.ndarray) -> np.ndarray:
    """``standardize_exactly`` to within float32 rounding, for float32 (n,), and several times faster."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        mean = samples.sum() / np.float32(len(samples))
        centred = samples - mean
        deviation = float(np.sqrt(np.square(centred).sum() / len(samples)))
    # Float32 will do unless the squares leave its range, or the mean's rounding error shows beside the deviation.
    if not (1e-15 < deviation < 1e15 and abs(mean) < 8 * deviation):
        return standardize_exactly(samples).astype(np.float32)
    centred *= np.float32(1 / deviation)
    return centred
