"""What it takes to get an MP3's true length and samples out of libsndfile."""

import io
import math
import os
import re
from typing import Any

LONGEST_FRAME = 1152
# The highest bit rate over the lowest, which bounds how far an estimate from one frame can fall short.
_BIT_RATE_RANGE = 20
_ID3V1_SIZE = 128


def _first_frame(path: str) -> tuple[bytes, int]:
    """The beginning of the first frame, and the number of bytes from there to the end of the file."""
    with open(path, "rb") as file:
        tag = file.read(10)
        start = 10 + sum(byte << 7 * i for i, byte in enumerate(tag[:5:-1])) if tag[:3] == b"ID3" else 0
        file.seek(start)
        return file.read(64), file.seek(0, os.SEEK_END) - start


def states_length(path: str) -> bool:
    """Whether the file has a Xing header. Otherwise its length is estimated from its size and first frame."""
    return bool(re.search(rb"Xing|Info", _first_frame(path)[0]))


def missing_bytes(path: str) -> int:
    """How many bytes the Xing header promises and the file lacks. 0 without that header."""
    frame, size = _first_frame(path)
    # The two lowest flag bits say that a frame count and a byte count follow.
    match = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", frame, re.DOTALL)
    return max(0, int.from_bytes(match[1], "big") - size) if match else 0


def lead_in(rate: int, channels: int) -> int:
    """How many samples to decode and discard after a seek, so that those that follow are right.

    A frame's data may begin in earlier frames (the bit reservoir). It lies furthest back after a silence, where even
    a high-quality file drops to the lowest bit rate.
    """
    is_mpeg1 = rate >= 32_000
    samples, reservoir, lowest_bit_rate = (1152, 511, 32_000) if is_mpeg1 else (576, 255, 8_000)
    header_and_side_info = 4 + ((17, 32) if is_mpeg1 else (9, 17))[channels > 1]
    payload = samples * lowest_bit_rate // (8 * rate) - header_and_side_info
    # The filter banks overlap two more frames, and libmpg123 itself begins four frames early.
    return (math.ceil(reservoir / payload) + 2 - 4) * samples


class OverstatedFile(io.FileIO):
    """A file that claims to be far longer than it is.

    libsndfile never reads past its estimate of an MP3's length, which at a variable bit rate can be a fraction of the
    truth. From this size it estimates an upper bound.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._claimed_size = _BIT_RATE_RANGE * os.fstat(self.fileno()).st_size + _ID3V1_SIZE

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return super().seek(self._claimed_size + offset) if whence == os.SEEK_END else super().seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int | None:
        if self.tell() == self._claimed_size - _ID3V1_SIZE:  # libmpg123 looks for a tag here, and must find bytes
            buffer[:] = bytes(len(buffer))
            return len(buffer)
        return super().readinto(buffer)
