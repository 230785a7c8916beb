"""Clips read with librosa: ``librosa.load`` with an offset, which seeks, and its default soxr resampler."""

import librosa
import numpy as np

import audioref_conformance as ac


@ac.clip_reader(standardized=False, channel="mean")
def librosa_load(path: str, center: float, duration: float, sample_rate: int) -> np.ndarray:
    offset = max(0.0, min(center - duration / 2, librosa.get_duration(path=path) - duration))
    clip, _ = librosa.load(path, sr=sample_rate, offset=offset, duration=duration)
    return librosa.util.fix_length(clip, size=round(duration * sample_rate))
