"""Clips read with Lhotse: a cut of a recording, truncated, resampled and padded."""

import lhotse
import numpy as np

import audioref_conformance as ac


@ac.clip_reader(standardized=False, channel=0)
def lhotse_cut(path: str, center: float, duration: float, sample_rate: int) -> np.ndarray:
    recording = lhotse.Recording.from_file(path)
    start = max(0.0, min(center - duration / 2, recording.duration - duration))
    cut = lhotse.MonoCut("clip", start, min(duration, recording.duration), channel=0, recording=recording)
    if recording.sampling_rate != sample_rate:
        cut = cut.resample(sample_rate)
    return cut.pad(num_samples=round(duration * sample_rate)).load_audio()[0]
