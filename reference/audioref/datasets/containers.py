"""What libsndfile doesn't report about a file: whether it was cut short, and where decoding can safely begin."""

import math
import os
import re
import struct
from typing import NamedTuple

# libsndfile shortens a chunk that overruns the file, and says so only in its log.
_OVERRUN = re.compile(r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
# A program that writes to a pipe can't go back to the header, and leaves a size just under 2³¹ or 2³² there.
_SIZE_PLACEHOLDERS = (range(0x7F000000, 0x7F000010), range(0x7FFF0000, 0x80000030), range(0xFFFF0000, 2**32 + 64))

_OGG_HEADER = struct.Struct("<4sBBqIIIB")
_LARGEST_OGG_PAGE = _OGG_HEADER.size + 255 + 255 * 255
_END_OF_STREAM = 4


def missing_chunk_bytes(log: str) -> int:
    """How many bytes of samples a WAV, AIFF, AU, CAF, W64 or RF64 header promises and the file lacks."""
    for match in _OVERRUN.finditer(log):
        promised, present = map(int, match.groups())
        # One byte is the padding after an odd-sized chunk, which many writers count and leave out.
        if promised > present + 1 and not any(promised in sizes for sizes in _SIZE_PLACEHOLDERS):
            return promised - present
    return 0


def promised_sphere_frames(path: str) -> int:
    """The frame count in a NIST SPHERE header, or 0."""
    with open(path, "rb") as file:
        match = re.search(rb"sample_count -i (\d+)", file.read(1024))
    return int(match[1]) if match else 0


def missing_mp3_bytes(path: str) -> int:
    """How many bytes an MP3's Xing header promises and the file lacks. 0 without that header."""
    with open(path, "rb") as file:
        tag = file.read(10)
        audio_start = 10 + sum(byte << 7 * i for i, byte in enumerate(tag[:5:-1])) if tag[:3] == b"ID3" else 0
        file.seek(audio_start)
        first_frame = file.read(64)
        size = file.seek(0, os.SEEK_END)
    # The two lowest flag bits say that a frame count and a byte count follow.
    match = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", first_frame, re.DOTALL)
    return max(0, int.from_bytes(match[1], "big") - (size - audio_start)) if match else 0


def mp3_lead_in(rate: int, channels: int) -> int:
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


class OggEnding(NamedTuple):
    """Whether an Ogg file stops inside a page, and the frames in its last page (None if that can't be told)."""

    truncated: bool
    last_page_frames: int | None


class _OggPage(NamedTuple):
    start: int
    end: int
    flags: int
    granule: int
    stream: int


def ogg_ending(path: str) -> OggEnding:
    """Reads the end of the file only."""
    with open(path, "rb") as file:
        first_stream = _OGG_HEADER.unpack(file.read(_OGG_HEADER.size))[4]
        file.seek(max(0, file.seek(0, os.SEEK_END) - 3 * _LARGEST_OGG_PAGE))
        tail = file.read()
    # The capture pattern can occur inside a packet, so only a page that its predecessor leads to is believed.
    later: dict[int, _OggPage] = {}
    position = len(tail)
    while (position := tail.rfind(b"OggS", 0, position)) >= 0:
        page = _ogg_page(tail, position)
        if last := later.get(page.end):
            truncated = last.end > len(tail) or (last.end < len(tail) and not last.flags & _END_OF_STREAM)
            is_known = page.stream == last.stream == first_stream and 0 <= page.granule <= last.granule
            return OggEnding(truncated, last.granule - page.granule if is_known else None)
        later[page.start] = page
    return OggEnding(False, None)


def _ogg_page(data: bytes, start: int) -> _OggPage:
    table = start + _OGG_HEADER.size
    header = data[start:table].ljust(_OGG_HEADER.size, b"\0")
    _, _, flags, granule, stream, _, _, segments = _OGG_HEADER.unpack(header)
    return _OggPage(start, table + segments + sum(data[table : table + segments]), flags, granule, stream)
