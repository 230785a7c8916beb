"""Files in which a frame's place follows from its number, such as WAV and AIFF, read by libsndfile."""

import os
import struct
import sys
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile

from audioref.datasets.decoding.extents import Extent, find_extents
from audioref.datasets.decoding.headers import CHUNK_LAYOUTS, read_at
from audioref.datasets.decoding.mono import joined, to_mono
from audioref.datasets.decoding.spans import Spans

# Reads are split into blocks, so that memory follows what decodes and not what a header claims.
_BLOCK_SAMPLES = 2**20
_INT16_ENCODINGS = {"PCM_16", "PCM_S8", "PCM_U8"}
_WAVE_MAGICS = (b"RIFF", b"RIFX", b"RF64", b"riff")
_INTEGERS, _EXTENSIBLE = 1, 0xFFFE
# libsndfile's names for the encodings that need no header, by a WAV's format tag and the bytes of a sample.
_BARE_ENCODINGS = {
    (1, 1): "PCM_U8",
    (1, 2): "PCM_16",
    (1, 3): "PCM_24",
    (1, 4): "PCM_32",
    (3, 4): "FLOAT",
    (3, 8): "DOUBLE",
    (6, 1): "ALAW",
    (7, 1): "ULAW",
}


class _WaveFormat(NamedTuple):
    tag: int
    channels: int
    rate: int
    frame_bytes: int
    endian: str
    is_extensible: bool

    @property
    def bare_encoding(self) -> str | None:
        is_sound = self.channels and self.rate > 0 and self.frame_bytes % self.channels == 0
        return _BARE_ENCODINGS.get((self.tag, self.frame_bytes // self.channels)) if is_sound else None


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        return False  # or soundfile seeks before and after each read. Explicit seeks still work.


class PcmReader:
    """Reads windows of one file.

    Attributes:
        container: libsndfile's name for the file's format.
        encoding: Its name for the encoding.
        may_hold_nan: Whether the samples are stored as floats.
    """

    def __init__(self, open_file: Callable[[], soundfile.SoundFile]) -> None:
        self._open_file = open_file
        self._file = file = open_file()
        self.container: str = file.format
        self.encoding: str = file.subtype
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
                self._file = self._open_file()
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


def open_pcm(path: str, file: BinaryIO, origin: int, size: int) -> PcmReader | None:
    """A reader of ``path``, or None if libsndfile can't read it or can't be trusted with it.

    Args:
        file: The same file, open.
        origin: The byte at which its header begins, after any tag.
        size: Its bytes.
    """
    extents, magic = find_extents(file, origin, size), read_at(file, origin, 4)
    is_understated = len(extents) > 1 or any(extent.exceeds_header for extent in extents)
    if extents and magic in _WAVE_MAGICS and (is_understated or magic == b"riff"):
        wave, *others = {_wave_format(file, extent, magic) for extent in extents}
        if others:
            raise ValueError("holds WAV files of different rates or encodings end to end: convert them before joining")
        # libsndfile takes every extensible Wave64 file for integers.
        would_be_misread = magic == b"riff" and wave.is_extensible and wave.tag != _INTEGERS
        if wave.bare_encoding and (is_understated or would_be_misread):
            return _open_bare_samples(path, extents, wave)
        if would_be_misread:
            raise ValueError(f"is Wave64 with the encoding {wave.tag:#x}, which isn't supported: convert it to FLAC")
    if len(extents) > 1:
        raise ValueError(f"holds {len(extents)} files end to end: join them with ffmpeg's concat, and not with cat")
    reader = _open_as_stated(path, origin, size)
    # In some formats libsndfile itself takes a size of 0 to mean all that follows.
    if is_understated and (extents[0].stated or (reader and not reader.frames)):
        raise ValueError(
            f"is longer than its header says: it announces {extents[0].stated:,} of its "
            f"{extents[0].end - extents[0].start:,} bytes of audio. Convert it to FLAC with ffmpeg"
        )
    return reader


def _open_as_stated(path: str, origin: int, size: int) -> PcmReader | None:
    # As bytes, a name that isn't valid UTF-8 opens too.
    name = path if sys.platform == "win32" else os.fsencode(path)
    try:
        reader = PcmReader(lambda: _SoundFile(Spans(path, [(origin, size)]) if origin else name))
    except (soundfile.LibsndfileError, TypeError):  # TypeError: soundfile wants a rate for *.raw
        return None
    if reader.container == "RAW":  # libsndfile takes any bytes at all for audio if they are named *.au or *.snd
        reader.close()
        raise ValueError("is not audio: it has no header")
    if reader.container in ("FLAC", "OGG") or reader.encoding.startswith("MPEG"):
        reader.close()
        return None
    return reader


def _open_bare_samples(path: str, extents: list[Extent], wave: _WaveFormat) -> PcmReader:
    """Shows libsndfile the audio alone, without the headers that would mislead it."""
    spans = [(start, end - (end - start) % wave.frame_bytes) for _, start, end, _ in extents]
    settings = wave.rate, wave.channels, wave.bare_encoding, wave.endian, "RAW"
    try:
        return PcmReader(lambda: _SoundFile(Spans(path, spans), "r", *settings))
    except soundfile.LibsndfileError as error:
        raise ValueError(f"has a damaged header: {error.error_string}") from None


def _wave_format(file: BinaryIO, extent: Extent, magic: bytes) -> _WaveFormat:
    chunk = CHUNK_LAYOUTS[magic].find(file, extent.origin, extent.start, b"fmt ")
    if chunk is None:
        raise ValueError("has a damaged header: it states no format before its audio")
    order, endian = (">", "BIG") if magic == b"RIFX" else ("<", "LITTLE")
    fields = read_at(file, chunk[0], 26).ljust(26, b"\0")
    tag, channels, rate, frame_bytes, inner_tag = struct.unpack(f"{order}HHi4xH10xH", fields)
    is_extensible = tag == _EXTENSIBLE
    return _WaveFormat(inner_tag if is_extensible else tag, channels, rate, frame_bytes, endian, is_extensible)
