"""An open recording whose every window holds the samples of the full decode."""

import os
import stat
from typing import TYPE_CHECKING

import numpy as np

from audioref.datasets.decoding.headers import check_container, id3_size, read_at
from audioref.datasets.decoding.pcm import PcmReader, open_pcm

if TYPE_CHECKING:
    from audioref.datasets.decoding.clean.reader import CleanReader
    from audioref.datasets.decoding.compressed import CompressedReader

# The rate sizes the zero padding of a short window. The fastest ultrasound recorders stay under 2 MHz.
_HIGHEST_RATE = 4_000_000
# How most compressed files begin. It only saves asking libsndfile first.
_COMPRESSED_STARTS = (b"OggS", b"fLaC", b"\xff")
# An input with nothing plugged in hisses some 50 dB below a live one. Two microphones in one place differ far less.
_DEAD_CHANNEL_RATIO = 100
# From trough to peak, eight steps of 16-bit audio: more than dither.
_FAINTEST_SOUND = 2**-12
# So many seconds, spread over the recording, tell a dead channel from one that pauses.
_SECONDS_HEARD = 64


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
        self._first_is_live = False
        try:
            self._reader = _open_reader(path)
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None
        self.rate, self.channels, self.frames = self._reader.rate, self._reader.channels, self._reader.frames
        if self.rate > _HIGHEST_RATE:
            raise ValueError(f"{path} is damaged: its header gives a sample rate of {self.rate} Hz")
        if self.frames == 0:
            raise ValueError(f"{path} is empty: it holds no frames of audio")

    def read(self, start: int, count: int, channel: int | str | None) -> np.ndarray:
        """Frames ``start`` to ``start + count`` of a channel (or their "mean") as float32 (n,), full scale ±1.

        Fewer come back only where the recording ends first. With None it reads channel 0, and raises if the
        recording's sound is only on another.
        """
        if channel is None:
            samples = self.read(start, count, 0)
            if self.channels > 1 and not self._first_is_live:
                self._check_other_channels(start, samples)
            return samples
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

    def _check_other_channels(self, start: int, first: np.ndarray) -> None:
        """Raises if ``first``, which is channel 0 from frame ``start``, is faint beside another, and stays so."""
        # Nothing within full scale outdoes a channel that is this loud, and a glance usually shows it.
        if any(_swing(samples) * _DEAD_CHANNEL_RATIO >= 2 for samples in (first[:: len(first) // 64 + 1], first)):
            return
        limit = max(_swing(first) * _DEAD_CHANNEL_RATIO, _FAINTEST_SOUND)
        # One more read for all the channels, and not one for each.
        if self.channels > 2 and _swing(self.read(start, len(first), "mean")) * self.channels <= limit:
            return
        for channel in range(1, self.channels):
            if (sound := _swing(self.read(start, len(first), channel))) > limit:
                seconds = range(0, self.frames, max(self.rate, self.frames // _SECONDS_HEARD))
                if any(_swing(self.read(second, self.rate, 0)) * _DEAD_CHANNEL_RATIO >= sound for second in seconds):
                    self._first_is_live = True
                    return
                raise ValueError(
                    f"{self.path} has its sound on channel {channel}, and channel 0 is silent or 40 dB fainter. "
                    f"Choose with channel={channel}, channel='mean' or channel=0"
                )


def _swing(samples: np.ndarray) -> float:
    """From trough to peak, so that a constant offset doesn't count as sound."""
    return float(samples.max()) - float(samples.min()) if len(samples) else 0.0


def _open_reader(path: str) -> "PcmReader | CleanReader | CompressedReader":
    """The messages of a reader's ValueErrors say what the file is or does, and are to follow its name."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        raise ValueError("is not a regular file")
    if status.st_size == 0:
        raise ValueError("is empty (0 bytes)")
    with open(path, "rb") as file:
        origin = id3_size(file.read(10))
        magic = read_at(file, origin, 4)
        is_compressed = magic.startswith(_COMPRESSED_STARTS)
        if not is_compressed:
            check_container(file, status.st_size)
            if reader := open_pcm(path, file, origin, status.st_size):
                return reader
    # Here, so that workers that read only WAV never load FFmpeg.
    from audioref.datasets.decoding.clean.reader import open_clean
    from audioref.datasets.decoding.compressed import CompressedReader

    clean = open_clean(path, status) if is_compressed else None
    return clean or CompressedReader(path, is_ogg=magic == b"OggS")
