"""Whole recordings, and the recordings in a folder."""

import os
from pathlib import Path

import numpy as np

from audioref._arguments import check_choice, check_int
from audioref.datasets.resampling import RESAMPLERS, resample

__all__ = ["find_recordings", "read_recording"]

_SUFFIXES = {".aif", ".aiff", ".au", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".w64", ".wav"}


def read_recording(
    path: str | os.PathLike[str], sample_rate: int, *, channel: int | str = 0, resampler: str = "fft"
) -> np.ndarray:
    """A whole file as mono float32 (n,) at ``sample_rate`` Hz."""
    import soundfile

    sample_rate = check_int("sample_rate", sample_rate, 1)
    check_choice("resampler", resampler, RESAMPLERS)
    os.stat(path)
    try:
        frames, rate = soundfile.read(path, dtype="float32", always_2d=True)
    except (soundfile.SoundFileError, ValueError) as error:
        raise ValueError(f"{path} can't be decoded: {error}") from None
    if not len(frames):
        raise ValueError(f"{path} holds no audio")
    samples = frames.mean(axis=1) if channel == "mean" else np.ascontiguousarray(frames[:, int(channel)])
    return resample(samples, rate, sample_rate, max(1, round(len(samples) * sample_rate / rate)), resampler)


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
        found += [Path(parent, n) for n in names if not n.startswith(".") and Path(n).suffix.lower() in _SUFFIXES]
    return sorted(found)
