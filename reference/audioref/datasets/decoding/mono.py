"""Decoded frames as one channel of float32."""

import sys

import numpy as np


def to_mono(block: np.ndarray, channel: int | str, out: np.ndarray | None = None) -> np.ndarray:
    """A channel, or the "mean", of (n, channels) as float32 (n,), full scale ±1, in ``out`` if that is given."""
    samples = np.empty(len(block), np.float32) if out is None else out
    scale = 1.0 if block.dtype.kind == "f" else 2.0 ** (1 - 8 * block.itemsize)
    if block.dtype == np.uint8:
        block = block.astype(np.float32) - 128
    is_int16_pairs = block.shape[1] == 2 and block.dtype == np.int16 and block.flags.c_contiguous
    if channel == 0 and is_int16_pairs and sys.byteorder == "little":
        # The low half of each 32-bit frame. NumPy converts contiguous values twice as fast as every other one.
        samples[:] = block.view(np.int32).ravel().astype(np.int16)
    elif isinstance(channel, int):
        samples[:] = block[:, channel]
    else:
        # Column by column: NumPy is many times slower at reducing a short last axis.
        samples[:] = block[:, 0]
        for column in block.T[1:]:
            samples += column
        scale /= block.shape[1]
    if scale != 1.0:
        samples *= np.float32(scale)
    return samples


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """Any number of float32 (n,) end to end. A single one isn't copied."""
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.float32), *parts])
