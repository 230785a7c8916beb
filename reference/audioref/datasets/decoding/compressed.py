"""A compressed file as one recording: its streams end to end, each with an index of its packets."""

import itertools
import os
from dataclasses import dataclass, replace

import av
import numpy as np

from audioref.datasets.decoding import ogg
from audioref.datasets.decoding.headers import TRUNCATED, announced_mp3_frames
from audioref.datasets.decoding.low_rate_opus import decoding_rate, read_low_rate
from audioref.datasets.decoding.mono import joined
from audioref.datasets.decoding.packet_index import PacketIndex, changed_rate, index_packets
from audioref.datasets.decoding.packet_reader import PacketReader
from audioref.datasets.decoding.stream import Stream

# Indexes outlive open files, since counting an hour again would cost as much as a hundred clips.
MOST_INDEXES = 256
_LONGEST_VORBIS_PACKET = 4096


@dataclass(frozen=True)
class _Part:
    """A link of an Ogg chain at the bytes ``span``, or the whole of any other file."""

    span: tuple[int, int] | None
    index: PacketIndex
    rate: int


_recent_parts: dict[tuple[object, ...], list[_Part]] = {}


def identity_of(status: os.stat_result) -> tuple[int, ...]:
    """What changes when a file is replaced or rewritten."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class CompressedReader:
    """Reads windows of one file, of which one part is open at a time."""

    may_hold_nan = True  # floats may lie in any container

    def __init__(self, path: str, is_ogg: bool) -> None:
        self._path = path
        self._stream: Stream | None = None
        identity = (path, *identity_of(os.stat(path)))
        try:
            self._parts = _recent_parts.pop(identity, []) or (self._index_chain() if is_ogg else self._index_whole())
        except av.FFmpegError as error:
            raise ValueError(f"is damaged or truncated: {error.strerror}") from None
        _recent_parts[identity] = self._parts
        for oldest in list(_recent_parts)[:-MOST_INDEXES]:
            _recent_parts.pop(oldest, None)

        rates = [part.index.rate for part in self._parts]
        for before, after in itertools.pairwise(rates):
            if before != after:
                raise changed_rate(before, after)
        # Opus links that were made from different rates are all decoded at 48 kHz.
        own_rates = {part.rate for part in self._parts}
        self.rate = own_rates.pop() if len(own_rates) == 1 else max(rates, default=0)
        self.channels = min((part.index.channels for part in self._parts), default=0)
        self._lengths = [part.index.frames * self.rate // part.index.rate for part in self._parts]
        self.frames = sum(self._lengths)

    def read(self, start: int, count: int, channel: int | str) -> np.ndarray:
        """Float32 (count,) from frame ``start``; fewer only if the file is damaged."""
        pieces = []
        for part, length in zip(self._parts, self._lengths, strict=True):
            first, end = max(0, start), min(length, start + count)
            if first < end:
                pieces.append(self._read_part(part, first, end - first, channel))
            start -= length
        return joined(pieces)

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    def _read_part(self, part: _Part, start: int, count: int, channel: int | str) -> np.ndarray:
        stream = self._stream if self._stream and self._stream.span == part.span else self._open(part.span)
        reader = PacketReader(stream, part.index)
        try:
            if self.rate != part.index.rate:
                return read_low_rate(reader, self.rate, start, count, channel)
            return reader.read(start, count, channel)
        except av.FFmpegError as error:
            raise ValueError(f"is damaged near {start / self.rate:.3f} s: {error.strerror}") from None

    def _open(self, span: tuple[int, int] | None) -> Stream:
        self.close()
        self._stream = Stream(self._path, span)
        return self._stream

    def _index_whole(self) -> list[_Part]:
        stream = self._open(None)
        index = index_packets(stream)
        if not index.frames:
            raise ValueError("is truncated, or not audio: it holds no frames that decode")
        # Encoders differ by a frame or two in what they count.
        if stream.container == "mp3" and len(index.counts) < announced_mp3_frames(self._path) - 2:
            raise ValueError(TRUNCATED)
        return [_Part(None, index, index.rate)]

    def _index_chain(self) -> list[_Part]:
        parts = [self._index_link(link) for link in ogg.find_links(self._path) if link.pages]
        return [part for part in parts if part.index.frames]

    def _index_link(self, link: ogg.Link) -> _Part:
        stream = self._open((link.start, link.end))
        if stream.codec == "vorbis" and link.pages == 1:
            # FFmpeg misplaces the end of a stream of one page by a packet. The page's position tells the padding.
            index = index_packets(stream, keep_padding=True)
            if 0 < index.frames - link.granule <= _LONGEST_VORBIS_PACKET:
                index = replace(index, frames=link.granule)
        else:
            index = index_packets(stream)
        # FFmpeg passes over a page with a wrong checksum, which would move all that follows it.
        if len(link.packets) == 1 and (lost := link.packets.total() - len(index.counts)) > 0:
            raise ValueError(f"is damaged: {lost} of its Ogg packets can't be read")
        rate = decoding_rate(stream.header) if stream.codec == "opus" else index.rate
        return _Part(stream.span, index, rate)
