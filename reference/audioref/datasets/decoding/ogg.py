"""The links of an Ogg chain. Each is a whole stream with its own headers, delay and padding, and is decoded alone."""

import mmap
import struct
from collections import Counter
from dataclasses import dataclass, field

from audioref.datasets.decoding.headers import TRUNCATED

_PAGE_HEADER = struct.Struct("<4sxBqI8xB")
_BEGINS_STREAM, _ENDS_STREAM = 2, 4


@dataclass
class Link:
    """Bytes ``start`` to ``end`` of a file.

    Attributes:
        packets: How many each stream has after its headers.
        pages: On how many pages those end.
        granule: The last page's position, in its codec's unit.
    """

    start: int
    end: int
    packets: Counter[int] = field(default_factory=Counter)
    pages: int = 0
    granule: int = 0


def find_links(path: str) -> list[Link]:
    """Walks through the headers of all pages."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        links: list[Link] = []
        position, size, previous_flags = 0, len(data), 0
        while 0 <= position < size:
            table = position + _PAGE_HEADER.size
            header = data[position:table].ljust(_PAGE_HEADER.size, b"\0")
            magic, flags, granule, stream, segments = _PAGE_HEADER.unpack(header)
            if magic != b"OggS":
                following = data.find(b"OggS\0", position)
                if previous_flags & _ENDS_STREAM:  # a tag may follow a stream
                    position = following
                    continue
                raise ValueError(TRUNCATED if following < 0 else f"is damaged: no Ogg page begins at byte {position}")
            lengths = data[table : table + segments]
            end = table + segments + sum(lengths)
            if end > size:
                raise ValueError(TRUNCATED)
            if not links or (flags & _BEGINS_STREAM and not previous_flags & _BEGINS_STREAM):
                links.append(Link(position, end))
            if granule > 0:
                # A segment shorter than 255 bytes ends a packet. Empty packets aren't counted.
                empty = lengths.count(0) - lengths.count(b"\xff\0")
                links[-1].packets[stream] += segments - lengths.count(255) - empty
                links[-1].pages += 1
                links[-1].granule = granule
            links[-1].end = position = end
            previous_flags = flags
    return links
