"""Windows of a clean file, decoded straight from its bytes."""

import functools
import itertools
import math
import os
from contextlib import suppress

import av
import numpy as np

from audioref.datasets.decoding.clean.decoders import fresh_decoder
from audioref.datasets.decoding.clean.flac import scan_flac
from audioref.datasets.decoding.clean.mp3 import scan_mp3
from audioref.datasets.decoding.clean.table import FrameTable
from audioref.datasets.decoding.clean.vorbis import scan_vorbis
from audioref.datasets.decoding.compressed import MOST_INDEXES, CompressedReader, identity_of
from audioref.datasets.decoding.frames import frames_to_mono
from audioref.datasets.decoding.headers import id3_size, read_at
from audioref.datasets.decoding.packet_reader import LOW_RATE_MP3_LEAD_IN, mp3_lead_in

_SCANS = {b"fLaC": scan_flac, b"OggS": scan_vorbis, b"\xff": scan_mp3}
# A scan holds the whole file in memory.
_MOST_BYTES = 2**25
# Decoded together: enough to spread the cost of a call, and few enough to stay in the cache.
_BATCH_SAMPLES = 2**15
_ID3V1_BYTES = 128
# FFmpeg's decoders may read this far past a packet's end.
_OVERREAD = 64


class CleanReader:
    """Reads windows of one file, which it opens only while it reads."""

    def __init__(self, path: str, table: FrameTable) -> None:
        self._path, self._table = path, table
        self.rate, self.channels, self.frames = table.rate, table.channels, table.frames
        self.may_hold_nan = table.codec == "vorbis"

    def read(self, start: int, count: int, channel: int | str) -> np.ndarray:
        """Float32 (count,) from frame ``start``; fewer only if the file is damaged."""
        if count <= 0:
            return np.empty(0, np.float32)
        with suppress(av.FFmpegError), fresh_decoder(self._table.codec, self._table.header) as decoder:
            if (samples := self._decode(decoder, start, count, channel)) is not None:
                return samples
        counting = CompressedReader(self._path, is_ogg=self._table.pages is not None)
        try:
            return counting.read(start, count, channel)
        finally:
            counting.close()

    def close(self) -> None:
        """Nothing stays open between reads."""

    def _decode(self, decoder: av.AudioCodecContext, start: int, count: int, channel: int | str) -> np.ndarray | None:
        table = self._table
        first, last = (table.starts.searchsorted((start, start + count - 1), "right") - 1).tolist()
        lead = self._lead_in(first)
        offsets = table.offsets[first - lead : last + 2]
        payload = self._payload(offsets.item(0), offsets.item(-1))
        bounds, starts = (offsets - offsets[0]).tolist(), table.starts[first : last + 2].tolist()
        if lead:
            self._frames(decoder, payload, bounds[: lead + 1])

        window = np.empty(starts[-1] - starts[0], np.float32)
        step = math.ceil((len(starts) - 1) / max(1, len(window) // _BATCH_SAMPLES))
        for number in range(0, len(starts) - 1, step):
            frames = self._frames(decoder, payload, bounds[lead + number : lead + number + step + 1])
            begin, end = starts[number], starts[min(number + step, len(starts) - 1)]
            if not frames_to_mono(frames, channel, window[begin - starts[0] : end - starts[0]]):
                return None
        return window[start - starts[0] :][:count]

    def _lead_in(self, packet: int) -> int:
        """How many packets before this one the decoder must hear."""
        table = self._table
        if table.codec == "mp3":
            offsets = table.offsets[max(0, packet - LOW_RATE_MP3_LEAD_IN // 576) : packet + 1]
            return mp3_lead_in((offsets[1:] - offsets[:-1]).tolist(), table.rate)
        return 1 if table.codec == "vorbis" else 0

    def _frames(self, decoder: av.AudioCodecContext, payload: memoryview, bounds: list[int]) -> list[av.AudioFrame]:
        if self._table.codec != "vorbis":  # the other decoders find where each frame ends
            bounds = [bounds[0], bounds[-1]]
        packets = [av.Packet(payload[a:b]) for a, b in itertools.pairwise(bounds)]  # type: ignore[arg-type]
        return [frame for packet in packets for frame in decoder.decode(packet)]

    def _payload(self, start: int, end: int) -> memoryview:
        """The payload from byte ``start`` to at least ``end``, and then room for a decoder to overread."""
        pages = self._table.pages
        with open(self._path, "rb", buffering=0) as file:
            if pages is None:
                data = bytearray(end - start + _OVERREAD)
                file.seek(start)
                file.readinto(memoryview(data)[:-_OVERREAD])
                return memoryview(data)
            first, last = pages[:, 0].searchsorted((start, end - 1), "right") - 1
            places = pages[first : last + 1].tolist()
            offset, origin, _ = places[0]
            stretch = read_at(file, origin, places[-1][2] - origin)
        parts = [stretch[a - origin : b - origin] for _, a, b in places]
        return memoryview(b"".join([*parts, bytes(_OVERREAD)]))[start - offset :]


def open_clean(path: str, status: os.stat_result) -> CleanReader | None:
    """A reader of ``path``, or None unless a scan proves it clean."""
    table = _scan(path, identity_of(status)) if status.st_size <= _MOST_BYTES else None
    return CleanReader(path, table) if table else None


@functools.lru_cache(MOST_INDEXES)
def _scan(path: str, identity: tuple[int, ...]) -> FrameTable | None:
    """``identity`` makes a changed file miss the cache."""
    with open(path, "rb", buffering=0) as file:
        data = file.read()
    origin = id3_size(data[:10])
    end = len(data) - _ID3V1_BYTES if data[-_ID3V1_BYTES:].startswith(b"TAG") else len(data)
    for magic, scan in _SCANS.items():
        if data.startswith(magic, origin):
            return scan(data, origin, end)
    return None
