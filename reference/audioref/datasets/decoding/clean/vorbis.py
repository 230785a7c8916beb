"""An Ogg Vorbis file is clean if it is one stream of sound pages, whose positions all equal the count of samples."""

import struct
import zlib
from typing import NamedTuple

import numpy as np

from audioref.datasets.decoding.clean.table import FrameTable

_PAGE_HEADER = struct.Struct("<5sxq4sI4xB")
_IDENTIFICATION = struct.Struct("<7s4xBI12xBx")
_HEADER_PACKETS = 3
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class _Page(NamedTuple):
    """The payload's first and end byte, the lengths of its segments, and the samples up to its last whole packet."""

    start: int
    end: int
    segments: bytes
    granule: int


def scan_vorbis(data: bytes, origin: int, end: int) -> FrameTable | None:
    """The table of the file that lies at bytes ``origin`` to ``end``, or None unless it is clean."""
    identification = data[origin + 28 : origin + 58].ljust(_IDENTIFICATION.size, b"\0")
    name, channels, rate, exponents = _IDENTIFICATION.unpack(identification)
    # FFmpeg rearranges more channels than two.
    if name != b"\x01vorbis" or channels not in (1, 2) or not rate or not (pages := _sound_pages(data, origin, end)):
        return None
    payload = b"".join([data[page.start : page.end] for page in pages])
    segments = np.frombuffer(b"".join([page.segments for page in pages]), np.uint8)
    last_segments = (segments < 255).nonzero()[0]  # a shorter segment ends a packet
    packet_ends = segments.cumsum(dtype=np.int64)[last_segments]
    offsets = packet_ends[_HEADER_PACKETS - 1 :]
    if len(offsets) < 3 or offsets[-1] != len(payload) or not np.diff(offsets).all():
        return None

    # Encoders give short blocks the mode 0, and long ones 1. Were it otherwise, the pages' positions would disagree.
    is_long = np.frombuffer(payload, np.uint8)[offsets[:-1]] & 2
    quarters = np.where(is_long, 1 << (exponents >> 4), 1 << (exponents & 15)) // 4
    starts = np.concatenate([[0, 0], (quarters[:-1] + quarters[1:]).cumsum()])  # the first only primes the decoder
    packets_so_far = last_segments.searchsorted(np.cumsum([len(page.segments) for page in pages])) - _HEADER_PACKETS
    ends_audio = (packets_so_far > 0) & (np.diff(packets_so_far, prepend=0) > 0)
    granules = np.array([page.granule for page in pages])[ends_audio]
    frames = int(granules[-1])
    if len(granules) < 2 or (granules != starts[packets_so_far[ends_audio]])[:-1].any():
        return None
    setup = payload[packet_ends[1] : packet_ends[2]]
    is_finished = data[pages[-1].start - len(pages[-1].segments) - _PAGE_HEADER.size + 5] & 4
    if not is_finished or not starts[-2] < frames <= starts[-1] or len(setup) >= 2**16:
        return None

    header = b"".join(len(packet).to_bytes(2, "big") + packet for packet in (identification, b"", setup))
    places = np.array([(0, page.start, page.end) for page in pages])
    places[1:, 0] = (places[:-1, 2] - places[:-1, 1]).cumsum()
    return FrameTable("vorbis", header, rate, channels, frames, offsets, starts, places)


def _sound_pages(data: bytes, position: int, end: int) -> list[_Page]:
    """All pages, or none unless they are of one stream, in sequence, fill the file and pass their checksums."""
    pages: list[_Page] = []
    first_stream = data[position + 14 : position + 18]
    mirrored = memoryview(data.translate(_REVERSED_BITS))
    while position + _PAGE_HEADER.size <= end:
        magic, granule, stream, number, count = _PAGE_HEADER.unpack_from(data, position)
        start = position + _PAGE_HEADER.size + count
        segments = data[start - count : start]
        following = start + sum(segments)
        if (magic, stream, number) != (b"OggS\0", first_stream, len(pages)):
            return []
        if not _passes_checksum(mirrored[position:following]):
            return []
        pages.append(_Page(start, following, segments, granule))
        position = following
    return pages if position == end else []


def _passes_checksum(mirrored_page: memoryview) -> bool:
    """Ogg's CRC is zlib's with all bits in the opposite order, and without zlib's inversions."""
    checksum = 0xFFFFFFFF
    for part in (mirrored_page[:22], bytes(4), mirrored_page[26:]):
        checksum = zlib.crc32(part, checksum)
    return checksum ^ 0xFFFFFFFF == int.from_bytes(mirrored_page[22:26], "big")
