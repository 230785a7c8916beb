"""An open recording whose every window holds the samples of the full decode."""

import os
import stat
from typing import TYPE_CHECKING

import numpy as np

from audioref.datasets.decoding.pcm import PcmReader, open_pcm
from audioref.datasets.decoding.truncation import TRUNCATED, is_truncated

if TYPE_CHECKING:
    from audioref.datasets.decoding.compressed import CompressedReader

# The rate sizes the zero padding of a short window. The fastest ultrasound recorders stay under 2 MHz.
_HIGHEST_RATE = 4_000_000
# How most compressed files begin. It only saves asking libsndfile first.
_COMPRESSED_STARTS = (b"OggS", b"fLaC", b"ID3", b"\xff")


class AudioFile:
    """A recording, open for reading by one thread of one process.

    Attributes:
        rate: Frames per second.
        frames: The exact length.

    Raises:
        OSError: The file is missing or may not be read.
        ValueError: It is empty, truncated, damaged or not audio. Every message names the file.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._reader = _open_reader(path)
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None
        self.rate, self.channels, self.frames = self._reader.rate, self._reader.channels, self._reader.frames
        if self.rate > _HIGHEST_RATE:
            raise ValueError(f"{path} is damaged: its header gives a sample rate of {self.rate} Hz")
        if self.frames == 0:
            raise ValueError(f"{path} is empty: it holds no frames of audio")

    def read(self, start: int, count: int, channel: int | str) -> np.ndarray:
        """Frames ``start`` to ``start + count`` of a channel (or their "mean") as float32 (n,), full scale ±1.

        Fewer come back only where the recording ends first.
        """
        if isinstance(channel, int) and channel >= self.channels:
            raise ValueError(f"{self.path} has {self.channels} channel(s), counted from 0, so no channel {channel}")
        count = min(count, self.frames - start)
        try:
            samples = self._reader.read(start, count, channel)
        except ValueError as error:
            raise ValueError(f"{self.path} {error}") from None
        if len(samples) < count:
            raise ValueError(f"{self.path} is damaged: frame {start + len(samples)} of {self.frames} won't decode")
        if self._reader.may_hold_nan and not np.isfinite(samples).all():
            frame = start + int(np.isfinite(samples).argmin())
            raise ValueError(f"{self.path} holds a NaN or infinite sample at frame {frame}")
        return samples

    def close(self) -> None:
        self._reader.close()

    def __del__(self) -> None:
        if hasattr(self, "_reader"):
            self.close()


def _open_reader(path: str) -> "PcmReader | CompressedReader":
    """The messages of a reader's ValueErrors say what the file is or does, and are to follow its name."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        raise ValueError("is not a regular file")
    if status.st_size == 0:
        raise ValueError("is empty (0 bytes)")
    with open(path, "rb") as file:
        start, truncated = file.read(4), is_truncated(file)
    reader = None if start.startswith(_COMPRESSED_STARTS) else open_pcm(path)
    if truncated and (reader is None or reader.frames):  # one with no frames at all is called empty
        raise ValueError(TRUNCATED)
    if reader:
        return reader
    # Here, so that workers that read only WAV never load FFmpeg.
    from audioref.datasets.decoding.compressed import CompressedReader

    return CompressedReader(path, is_ogg=start == b"OggS")
