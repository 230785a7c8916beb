"""The reference's subjects, and the baseline of ``audioref diff``."""

import functools
from typing import Any

import numpy as np

import audioref
from audioref_conformance.kinds.data.clip_reader.contract import KIND
from audioref_conformance.kinds.data.clip_reader.driver import (
    durations,
    fewest_channels,
    inputs,
    noise,
    offsets,
    rates,
    read,
    written,
)
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial


@functools.cache
def _keep_files_open() -> object:
    """Files stay open only while some dataset lives. This one makes the subjects reuse handles, as training does."""
    return audioref.ClipDataset({"fn": [], "pos": []}, "", 16000, 1)


def _clip(path: str, center: float, duration: float, sample_rate: int, **options: Any) -> Any:
    _keep_files_open()
    item = audioref.ClipDataset({"fn": [path], "pos": [center]}, "", sample_rate, duration, **options)[0]
    return item and item[0]


@KIND.reference(channel=0)
def clip_dataset(path: str, center: float, duration: float, sample_rate: int) -> Any:
    return _clip(path, center, duration, sample_rate)


@KIND.reference(standardized=False, channel="mean")
def clip_dataset_fft_mean(path: str, center: float, duration: float, sample_rate: int) -> Any:
    return _clip(path, center, duration, sample_rate, standardize=False, channel="mean", resampler="fft")


# Float32 FFTs of this length round to about 1e-6 of the peak. A different resampler or start shows far above that.
@KIND.baseline(
    tolerance=1e-5,
    **inputs(
        [{"center": 0.5, "duration": 0.35, "sample_rate": 44100, "file_rate": 44100}],
        center=offsets,
        duration=durations,
        sample_rate=rates,
        file_rate=rates,
    ),
)
def _beside_the_reference(
    trial: ClipReaderTrial, center: float, duration: float, sample_rate: int, file_rate: int
) -> tuple[Any, Any]:
    traits = trial.traits
    file_rate = file_rate if traits.resamples else sample_rate
    # Without a declared channel, the two that are allowed must agree.
    seeds = [0] if traits.channel is None else range(max(2, fewest_channels(trial)))
    tracks = np.stack([noise(round((1 + duration / 4) * file_rate), seed) for seed in seeds], axis=1)
    with written(trial, tracks, file_rate) as path:
        clip = read(trial, path, center, duration, sample_rate)
        options = {"standardize": traits.standardized, "channel": traits.channel or 0}
        scale = 1 if traits.standardized else traits.full_scale or 1
        by_soxr, by_fft = (
            _clip(str(path), center, duration, sample_rate, resampler=name, **options) * scale
            for name in ("soxr", "fft")
        )
    if clip is None or len(clip.samples) != len(by_soxr):
        return clip and clip.samples, by_soxr
    # Either of the reference's resamplers is right, so the subject is compared with the nearer.
    return clip.samples, min(by_soxr, by_fft, key=lambda ours: np.abs(np.asarray(ours) - clip.samples).max())
