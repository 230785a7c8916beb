"""An open recording whose every window holds the samples of the full decode."""

import numpy as np
import soundfile

from audioref.datasets import containers, mp3
from audioref.datasets.decoding import open_decoder, to_mono

_UNKNOWN_LENGTH = 2**63 - 1
# Reads are split into blocks, so that memory follows what decodes and not what a header claims.
_BLOCK_SAMPLES = 2**20
# The rate sizes the zero padding of a short window. The fastest ultrasound recorders stay under 2 MHz.
_HIGHEST_RATE = 4_000_000
# The last bit of an MP3 decoder's output depends on how much it has decoded before. A new decoder gives repeatable
# bits, but walks through the file from its start, which only a short file can afford.
_MOST_MP3_FRAMES_REOPENED = 2**19
_LONGEST_VORBIS_BLOCK = 8192
_INT16_ENCODINGS = {"PCM_16", "PCM_S8", "PCM_U8"}
_FLOAT_ENCODINGS = {"FLOAT", "DOUBLE"}


class AudioFile:
    """A recording, open for reading by one thread of one process.

    Attributes:
        rate: Frames per second.
        frames: The length. For MP3, and FLAC without a length, provisional until a read has met the end.

    Raises:
        OSError: The file is missing or may not be read.
        ValueError: It is empty, truncated, damaged or not audio. Every message names the file.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._decoder = open_decoder(path)
        self._source: mp3.OverstatedFile | None = None
        self.rate: int = self._decoder.samplerate
        self.channels: int = self._decoder.channels
        self.frames: int = self._decoder.frames
        self._format: str = self._decoder.format
        self._encoding: str = self._decoder.subtype
        self._length_is_exact = self._format != "MP3" and self.frames != _UNKNOWN_LENGTH
        self._last_safe_seek = self.frames if soundfile.SoundFile.seekable(self._decoder) else 0
        self._lead_in = mp3.lead_in(self.rate, self.channels) if self._format == "MP3" else 0
        self._is_unused = True
        try:
            self._inspect()
        except BaseException:
            self.close()
            raise

    def read(self, start: int, count: int, channel: int | str) -> np.ndarray:
        """Frames ``start`` to ``start + count`` of a channel (or their "mean") as float32 (n,), full scale ±1.

        Fewer come back only where the recording ends first, and ``frames`` is then exact.
        """
        if isinstance(channel, int) and channel >= self.channels:
            raise ValueError(f"{self.path} has {self.channels} channel(s), counted from 0, so no channel {channel}")
        if self._format == "MP3" and not self._length_is_exact and start + count > self.frames - mp3.LONGEST_FRAME:
            self._look_past_estimate()
        count = min(count, self.frames - start)
        samples = self._decode(start, count, channel)
        if len(samples) < count:
            if self._length_is_exact:
                raise ValueError(f"{self.path} is damaged: frame {start + len(samples)} of {self.frames} won't decode")
            self._settle_length(start + len(samples), is_end=len(samples) > 0)
        if self._encoding in _FLOAT_ENCODINGS and not np.isfinite(samples).all():
            frame = start + int(np.isfinite(samples).argmin())
            raise ValueError(f"{self.path} holds a NaN or infinite sample at frame {frame}")
        return samples

    def close(self) -> None:
        self._decoder.close()
        if self._source:
            self._source.close()

    def __del__(self) -> None:
        if hasattr(self, "_source"):
            self.close()

    def _inspect(self) -> None:
        if self._format == "RAW":  # libsndfile takes any bytes at all for audio if they are named *.au or *.snd
            raise ValueError(f"{self.path} is not audio: it has no header")
        if self.rate > _HIGHEST_RATE:
            raise ValueError(f"{self.path} is damaged: its header gives a sample rate of {self.rate} Hz")
        if self.frames == 0:
            raise ValueError(f"{self.path} is empty: it holds no frames of audio")
        if self._format == "OGG":
            truncated, last_page = containers.ogg_ending(self.path)
            if self._encoding == "VORBIS":
                # libsndfile miscounts its position in the last page, so that page is entered from the one before.
                self._last_safe_seek = 0 if last_page is None else self.frames - last_page - _LONGEST_VORBIS_BLOCK
        else:
            truncated = self._is_shorter_than_header()
        if truncated:
            raise ValueError(f"{self.path} is truncated: it ends before the audio that its headers announce")

    def _is_shorter_than_header(self) -> bool:
        promised = self.frames
        if self._format == "FLAC":
            return self._length_is_exact and not len(self._decode(promised - 1, 1, 0))
        if self._format == "NIST":
            return containers.promised_sphere_frames(self.path) > self.frames
        if self._format != "MP3":
            return containers.missing_chunk_bytes(self._decoder.extra_info) > 0
        # Some encoders count a tag that is later removed, so missing bytes alone prove nothing.
        if mp3.missing_bytes(self.path):
            self._settle_length(promised, is_end=False)
        return self.frames < promised - 2 * mp3.LONGEST_FRAME

    def _look_past_estimate(self) -> None:
        """Goes over to a decoder that reads on, if an MP3 holds audio beyond the length that was estimated for it."""
        if self._source or mp3.states_length(self.path):
            return
        source = mp3.OverstatedFile(self.path)
        decoder = open_decoder(self.path, source)
        try:
            decoder.seek(self.frames)
            goes_on = len(decoder.read(1)) > 0
        except soundfile.LibsndfileError:  # bytes that aren't audio follow the last frame
            goes_on = False
        if not goes_on:
            decoder.close()
            source.close()
            self._settle_length(self.frames, is_end=False)
            return
        self._decoder.close()
        self._decoder, self._source, self._is_unused = decoder, source, False
        self.frames = self._last_safe_seek = decoder.frames

    def _settle_length(self, bound: int, is_end: bool) -> None:
        """Finds the true end, which is at or before frame ``bound``, by stepping back ever further."""
        step = 4 * mp3.LONGEST_FRAME
        while not is_end and bound > 0:
            start = max(0, bound - step)
            found = len(self._decode(start, 1, 0))
            while found and len(block := self._next_block(bound - start - found)):
                found += len(block)
            bound, is_end, step = start + found, found > 0, 2 * step
        if bound == 0:
            raise ValueError(f"{self.path} is empty or truncated: no frame of it decodes")
        self.frames, self._length_is_exact = bound, True

    def _decode(self, start: int, count: int, channel: int | str) -> np.ndarray:
        parts = []
        if self._move_to(start):
            while count > 0 and len(block := self._next_block(count)):
                parts.append(to_mono(block, channel))
                count -= len(block)
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.float32), *parts])

    def _move_to(self, frame: int) -> bool:
        """Puts the decoder at ``frame``. False if the file has no such frame."""
        entry = max(0, min(frame - self._lead_in, self._last_safe_seek))
        is_short_mp3 = self._format == "MP3" and self.frames <= _MOST_MP3_FRAMES_REOPENED
        if self._last_safe_seek <= 0 or is_short_mp3 or self._decoder.closed:
            self._restart()
        try:
            # libsndfile takes a faulty short cut to a target less than two seconds ahead of an Ogg stream's position.
            if not self._is_unused and (self._format == "OGG" or entry == 0):
                self._decoder.seek(0)
            if entry > 0:
                self._decoder.seek(entry)
        except soundfile.LibsndfileError:
            self._decoder.close()  # a FLAC decoder never recovers from a failed seek
            return False
        finally:
            self._is_unused = False
        while entry < frame and len(block := self._next_block(frame - entry)):
            entry += len(block)
        return entry == frame

    def _restart(self) -> None:
        if not self._is_unused:
            self._decoder.close()
            if self._source:
                self._source.seek(0)
            self._decoder, self._is_unused = open_decoder(self.path, self._source), True

    def _next_block(self, count: int) -> np.ndarray:
        """Up to ``count`` frames (n, channels), in the narrowest dtype that holds them exactly."""
        dtype = "int16" if self._encoding in _INT16_ENCODINGS else "float32"
        block = np.empty((min(count, _BLOCK_SAMPLES // self.channels), self.channels), dtype)
        try:
            return block[: self._decoder.buffer_read_into(block, dtype)] if count else block
        except soundfile.LibsndfileError as error:
            raise ValueError(f"{self.path} is damaged or truncated: {error.error_string}") from None
