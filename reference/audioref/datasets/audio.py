"""Whole recordings, and the recordings in a folder."""

import os
from contextlib import closing
from pathlib import Path

import numpy as np

from audioref._arguments import check_choice, check_int
from audioref.datasets.resampling import RESAMPLERS, resample

__all__ = ["find_recordings", "read_recording"]

_PCM_SUFFIXES = {".aif", ".aiff", ".au", ".caf", ".rf64", ".w64", ".wav"}
SUFFIXES = _PCM_SUFFIXES | {".aac", ".flac", ".m4a", ".mka", ".mp3", ".oga", ".ogg", ".opus", ".webm"}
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


def find_recordings(folder: str | os.PathLike[str]) -> list[Path]:
    """The audio files in and below ``folder``, by suffix, sorted. Hidden files and folders are left out."""
    root = Path(folder)
    if not root.is_dir():
        raise (NotADirectoryError if root.exists() else FileNotFoundError)(f"{root} is not a folder")
    found = []
    visited = set()
    for parent, folders, names in os.walk(root, followlinks=True):
        # Corpora are often assembled from links; one that points at its own parent must not loop.
        real_parent = os.path.realpath(parent)
        if real_parent in visited:
            folders.clear()
            continue
        visited.add(real_parent)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, n) for n in names if not n.startswith(".") and Path(n).suffix.lower() in SUFFIXES]
    return sorted(found)
