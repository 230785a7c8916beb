"""Mean 0 and deviation 1, for every finite input."""

import numpy as np

# Samples summed in float32 before float64 takes over, so that rounding doesn't grow with the clip.
_ROW = 512


def standardize_exactly(samples: np.ndarray) -> np.ndarray:
    """Float64 ``samples`` of any shape with mean 0 and population deviation 1. Constant input gives zeros."""
    samples = np.asarray(samples, np.float64)
    if samples.size == 0 or samples.min() == samples.max():
        return np.zeros_like(samples)
    centred = samples - samples.mean()
    centred /= np.abs(centred).max()  # so that the squares neither overflow nor vanish
    return centred / centred.std()


def standardize_clip(samples: np.ndarray) -> np.ndarray:
    """``standardize_exactly`` to within float32 rounding, and several times faster. Overwrites float32 (n,)."""
    # A large offset would cancel most of the power below. A glance finds one, and subtracting it is all but exact.
    glance = samples[:: len(samples) // 16 + 1].tolist()
    offset = sum(glance) / len(glance)
    if max(glance) - min(glance) < 8 * abs(offset) < 1e15:
        samples -= np.float32(offset)
    mean, power = _moments(samples)
    # Float32 will do unless the squares leave its range, or the mean's square still cancels most of theirs.
    if not (1e-30 < power < 1e30 and mean**2 < power / 2):
        return standardize_exactly(samples).astype(np.float32)
    samples -= np.float32(mean)
    samples *= np.float32((power - mean**2) ** -0.5)
    return samples


def _moments(samples: np.ndarray) -> tuple[float, float]:
    """The mean of float32 (n,), and the mean of its squares."""
    split = len(samples) - len(samples) % _ROW
    rows, rest = samples[:split].reshape(-1, _ROW), samples[split:].astype(np.float64)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        total = np.einsum("ij->i", rows).sum(dtype=np.float64) + rest.sum()
        squares = np.einsum("ij,ij->i", rows, rows).sum(dtype=np.float64) + (rest * rest).sum()
    return total / len(samples), squares / len(samples)
