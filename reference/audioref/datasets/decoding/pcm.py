"""Files in which a frame's place follows from its number, such as WAV and AIFF, read by libsndfile."""

import os
import sys

import numpy as np
import soundfile

from audioref.datasets.decoding.mono import joined, to_mono

# Reads are split into blocks, so that memory follows what decodes and not what a header claims.
_BLOCK_SAMPLES = 2**20
_INT16_ENCODINGS = {"PCM_16", "PCM_S8", "PCM_U8"}


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        return False  # or soundfile seeks before and after each read. Explicit seeks still work.


class PcmReader:
    """Reads windows of one file.

    Attributes:
        may_hold_nan: Whether the samples are stored as floats.
    """

    def __init__(self, file: soundfile.SoundFile) -> None:
        self._file = file
        self._can_seek = soundfile.SoundFile.seekable(file)
        self.rate: int = file.samplerate
        self.channels: int = file.channels
        self.frames: int = file.frames
        self.may_hold_nan = file.subtype in ("FLOAT", "DOUBLE")
        self._dtype = "int16" if file.subtype in _INT16_ENCODINGS else "float32"

    def read(self, start: int, count: int, channel: int | str) -> np.ndarray:
        """Float32 (count,) from frame ``start``; fewer only if the file is damaged."""
        try:
            if self._can_seek:
                self._file.seek(start)
            else:  # as GSM in WAV
                self._file.close()
                self._file = _SoundFile(self._file.name)
                while start > 0 and len(block := self._next_block(start)):
                    start -= len(block)
            parts = []
            while count > 0 and len(block := self._next_block(count)):
                parts.append(to_mono(block, channel))
                count -= len(block)
        except soundfile.LibsndfileError as error:
            raise ValueError(f"is damaged or truncated: {error.error_string}") from None
        return joined(parts)

    def close(self) -> None:
        self._file.close()

    def _next_block(self, count: int) -> np.ndarray:
        """Up to ``count`` frames (n, channels), in the narrowest dtype that holds them exactly."""
        block = np.empty((min(count, _BLOCK_SAMPLES // self.channels), self.channels), self._dtype)
        return block[: self._file.buffer_read_into(block, self._dtype)]


def open_pcm(path: str) -> PcmReader | None:
    """A reader of ``path``, or None if libsndfile can't read it or can't be trusted with it."""
    try:
        # As bytes, a name that isn't valid UTF-8 opens too.
        file = _SoundFile(path if sys.platform == "win32" else os.fsencode(path))
    except (soundfile.LibsndfileError, TypeError):  # TypeError: soundfile wants a rate for *.raw
        return None
    if file.format == "RAW":  # libsndfile takes any bytes at all for audio if they are named *.au or *.snd
        file.close()
        raise ValueError("is not audio: it has no header")
    if file.format in ("FLAC", "OGG") or file.subtype.startswith("MPEG"):
        file.close()
        return None
    return PcmReader(file)
