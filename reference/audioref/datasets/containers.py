"""What libsndfile doesn't report about a file: whether it was cut short, and where its last Ogg page begins."""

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
