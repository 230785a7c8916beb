"""Broken datasets."""

import os
import random
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset

from audioref_conformance.kinds.data.dataset.contract import KIND
from audioref_conformance.kinds.data.file_items.plain import CROP, HOP, RATE, TRAITS, PlainDataset, log_spectrogram

_TRAITS: dict[str, Any] = {**TRAITS, "features": "frames", "hop_length": HOP}


@KIND.fault("right_recording", **_TRAITS)
class CachedUnderTheWrongName(PlainDataset):
    """Uses each decoded file for the next item too, under that item's name."""

    kept: tuple[np.ndarray, int] | None = None

    def decode(self, index: int) -> tuple[np.ndarray, int]:
        decoded = self.kept or super().decode(index)
        self.kept = None if self.kept else decoded
        return decoded


@KIND.fault("right_recording", sample_rate=RATE, seconds=1.5)
class CachedWithoutAName(CachedUnderTheWrongName.adapter):  # type: ignore[name-defined]
    """The same, in items that are bare waves."""

    def __getitem__(self, index: int) -> Any:
        return super().__getitem__(index)["wave"]


@KIND.fault("right_recording", sample_rate=RATE, name=1, features=0, hop_length=HOP)
class LabelsLeftUnsorted(PlainDataset):
    """Gives only frames and a one-hot label, and sorts its files but not their labels."""

    def __getitem__(self, index: int) -> Any:
        return log_spectrogram(self.resample(*self.decode(-1 - index))), np.eye(len(self))[index]


@KIND.fault("covers", **_TRAITS)
def first_file_taken_for_a_header(paths: list[str]) -> Any:
    """Skips the first line of a list that has no header."""
    return PlainDataset(paths[1:])


@KIND.fault("keeps_pitch", **_TRAITS)
class IgnoresTheRate(PlainDataset):
    """Takes every file to be at its own rate."""

    def resample(self, wave: np.ndarray, rate: int) -> np.ndarray:
        return wave


@KIND.fault("keeps_pitch", **_TRAITS)
class StaleResampler(PlainDataset):
    """Keeps the resampler of the first file that needed one."""

    source_rate = 0

    def resample(self, wave: np.ndarray, rate: int) -> np.ndarray:
        if rate == RATE:
            return wave
        self.source_rate = self.source_rate or rate
        return super().resample(wave, self.source_rate)


@KIND.fault("keeps_pitch", sample_rate=RATE, seconds=1.5)
class OnlyFramesAtTheFilesRate(IgnoresTheRate.adapter):  # type: ignore[name-defined]
    """Gives a crop of the frames and a name, but no audio, and takes every file to be at its own rate."""

    def __getitem__(self, index: int) -> Any:
        item = super().__getitem__(index)
        return item["frames"], item["name"]


@KIND.fault("finite", **_TRAITS)
class DividesByThePeak(PlainDataset):
    """Normalises by a peak that may be 0."""

    def resample(self, wave: np.ndarray, rate: int) -> np.ndarray:
        return super().resample(wave / abs(wave).max(), rate)


@KIND.fault("features_aligned", **_TRAITS)
class FramesCroppedApart(PlainDataset):
    """Draws one start for the audio, and another for the frames."""

    def frames(self, wave: np.ndarray, start: int) -> torch.Tensor:
        return super().frames(wave, self.start(0, len(wave) - CROP))


@KIND.fault("features_aligned", **_TRAITS)
class FramesOneEarly(PlainDataset):
    """Begins its frames one before the audio, as causal padding would."""

    def frames(self, wave: np.ndarray, start: int) -> torch.Tensor:
        return super().frames(wave, max(0, start - HOP))


@KIND.fault("features_aligned", **_TRAITS)
class CropOffTheFrameGrid(PlainDataset):
    """Crops the audio at any sample, and rounds that down for the frames."""

    def start(self, index: int, room: int) -> int:
        return random.randint(0, room)


@KIND.fault("features_aligned", **_TRAITS)
class FramesBeforeResampling(PlainDataset):
    """Makes the frames at the file's rate."""

    def __getitem__(self, index: int) -> dict[str, Any]:
        wave, rate = self.decode(index)
        frames = log_spectrogram(self.pad(wave))
        return {"name": self.paths[index], "wave": self.pad(self.resample(wave, rate)), "frames": frames}


@KIND.fault("crops_reach_both_ends", **_TRAITS)
class CropTakenOffTwice(PlainDataset):
    """Subtracts the crop's length from the file's twice."""

    def start(self, index: int, room: int) -> int:
        return super().start(index, max(0, room - CROP))


@KIND.fault("exact_fit", **_TRAITS)
class EmptyRangeOfStarts(PlainDataset):
    """Draws the start from below the room that is left, which may be 0."""

    def pad(self, wave: np.ndarray) -> np.ndarray:
        return wave if len(wave) >= CROP else np.pad(wave, (0, CROP + 1 - len(wave)))

    def start(self, index: int, room: int) -> int:
        return np.random.randint(room) // HOP * HOP


@KIND.fault("short_files", **_TRAITS)
class NeverPads(PlainDataset):
    """Takes every file to be longer than a crop."""

    def pad(self, wave: np.ndarray) -> np.ndarray:
        return wave


@KIND.fault("reads_your_recordings", **_TRAITS)
class TwoChannelsAtMost(PlainDataset):
    """Raises on the files of a microphone array."""

    def decode(self, index: int) -> tuple[np.ndarray, int]:
        import soundfile

        if soundfile.info(self.paths[index]).channels > 2:
            raise ValueError("expected mono or stereo")
        return super().decode(index)


@KIND.fault("quiet_padding", **_TRAITS)
class FramesPaddedWithZeros(PlainDataset):
    """Pads a log spectrogram with zeros."""

    def frames(self, wave: np.ndarray, start: int) -> torch.Tensor:
        frames = super().frames(wave, start)
        return frames.masked_fill(frames.amax(0) < -16, 0)


@KIND.fault("names_bad_file", **_TRAITS)
class SilentSubstitute(PlainDataset):
    """Gives the next item in the place of one that can't be read."""

    def __getitem__(self, index: int) -> dict[str, Any]:
        try:
            return super().__getitem__(index)
        except RuntimeError:
            return self[(index + 1) % len(self)]


@KIND.fault("worker_safe", "pickles", **_TRAITS)
class SharesAnOpenFile(PlainDataset):
    """Keeps its files open, so that forked workers share their positions."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(paths)
        self.pack = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        waves = [PlainDataset.resample(self, *PlainDataset.decode(self, index)) for index in range(len(paths))]
        self.offsets = np.cumsum([0, *(self.pack.write(wave.tobytes()) or 0 for wave in waves)])

    def decode(self, index: int) -> tuple[np.ndarray, int]:
        self.pack.seek(self.offsets[index], os.SEEK_SET)
        return np.frombuffer(self.pack.read(self.offsets[index + 1] - self.offsets[index]), np.float32), RATE


@KIND.fault("worker_safe", **_TRAITS)
class EveryWorkerStreamsAll(IterableDataset[Any]):
    """A stream that takes no notice of workers."""

    def __init__(self, paths: list[str]) -> None:
        self.items = PlainDataset(paths)

    def __iter__(self) -> Iterator[Any]:
        return (self.items[index] for index in range(len(self.items)))


_MANIFEST: list[str] = []


class _ReadsTheManifest(PlainDataset):
    def decode(self, index: int) -> tuple[np.ndarray, int]:
        return PlainDataset(_MANIFEST).decode(index)


@KIND.fault("spawns", **_TRAITS)
def manifest_in_a_global(paths: list[str]) -> Any:
    """Reads a global that the script fills in at its start, and that a spawned worker finds empty."""
    _MANIFEST[:] = paths
    return _ReadsTheManifest(paths)


@KIND.fault("memory_steady", **_TRAITS)
class ListOfDicts(PlainDataset):
    """Keeps a dict for each file."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(paths)
        self.manifest = [{"path": path, "bytes": os.path.getsize(path)} for path in paths]
