"""What the streaming peers do with the bytes of a file."""

import io
import random

import numpy as np
import soundfile
import soxr

RATE, CROP = 16_000, 8000


def random_crop(data: bytes) -> np.ndarray:
    """Float32 (CROP,) at ``RATE`` Hz."""
    samples, rate = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
    wave = soxr.resample(samples.mean(1), rate, RATE)
    start = random.randint(0, max(0, len(wave) - CROP))
    return np.pad(wave, (0, CROP))[start : start + CROP]
