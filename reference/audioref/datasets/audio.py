"""Whole recordings, and the recordings in a folder."""

import os
from contextlib import closing

import numpy as np

from audioref._arguments import check_choice, check_int
from audioref.datasets.folders import find_recordings
from audioref.datasets.resampling import RESAMPLERS, resample

__all__ = ["find_recordings", "read_recording"]

# A damaged header that claims 1 Hz must not size the result.
_MOST_UPSAMPLING = 256


def check_channel(channel: object) -> int | str | None:
    """``channel`` as an index from 0, "mean" or None."""
    if channel is None:
        return None
    if isinstance(channel, str):
        if channel != "mean":
            raise ValueError(f"channel must be an index from 0 or 'mean', got {channel!r}")
        return channel
    return check_int("channel", channel, 0)


def read_recording(
    path: str | os.PathLike[str], sample_rate: int, *, channel: int | str | None = None, resampler: str = "soxr"
) -> np.ndarray:
    """A whole file as mono float32 (n,) at ``sample_rate`` Hz, full scale ±1.

    Args:
        channel: An index from 0, or "mean". By default 0, and an error if the sound is only on another channel.
        resampler: "soxr", or "fft" (scipy).

    Raises:
        OSError: The file is missing or may not be read.
        ValueError: It is empty, truncated, damaged or not audio. Every message names the file.
    """
    # Here, so that the datasets that read no audio work where soundfile is absent.
    from audioref.datasets.audio_file import AudioFile

    sample_rate = check_int("sample_rate", sample_rate, 1)
    channel = check_channel(channel)
    check_choice("resampler", resampler, RESAMPLERS)
    with closing(AudioFile(os.fspath(path))) as file:
        if sample_rate > _MOST_UPSAMPLING * file.rate:
            raise ValueError(f"{path} has a sample rate of {file.rate} Hz, too low to resample to {sample_rate} Hz")
        samples = file.read(0, file.frames, channel)
    return samples if file.rate == sample_rate else resample(samples, file.rate, sample_rate, resampler)
