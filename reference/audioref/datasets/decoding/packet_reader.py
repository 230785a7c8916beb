"""Windows of one compressed stream, found through its packet index."""

import bisect
import itertools
import zlib
from collections.abc import Iterator
from contextlib import suppress

import av
import numpy as np

from audioref.datasets.decoding.flac import decode_despite_tags
from audioref.datasets.decoding.frames import frames_to_mono
from audioref.datasets.decoding.packet_index import PacketIndex
from audioref.datasets.decoding.stream import Stream

# The samples that a decoder must have heard before a packet, to be in the state that it has there in a full decode.
# Opus's error halves every 20 ms.
_LEAD_IN = {"opus": 19_200, "aac": 3072, "vorbis": 1, "flac": 0, "alac": 0, "mp3": 13 * 1152}
_OTHER_LEAD_IN = 4096
# Below 32 kHz an MP3 frame may hold a single byte of its bit reservoir.
LOW_RATE_MP3_LEAD_IN = 258 * 576
# HE-AAC's upper band and stereo wait for headers of their own, and xHE-AAC for a frame that stands alone. Encoders
# repeat them every half second to two seconds, so that a listener can tune in.
_EXTENDED_AAC_LEAD_IN_SECONDS = 3
# FFmpeg rearranges these codecs' channels. By their number: where it puts each channel of the file.
_VORBIS_ORDER = {
    3: (0, 2, 1),
    5: (0, 2, 1, 3, 4),
    6: (0, 2, 1, 4, 5, 3),
    7: (0, 2, 1, 5, 6, 4, 3),
    8: (0, 2, 1, 6, 7, 4, 5, 3),
}

# A packet's number, the sample of the recording at which it begins, and the packet.
Placed = tuple[int, int, av.Packet]


class PacketReader:
    """Reads windows of a stream. Where a seek can't be verified, it counts packets from the start."""

    def __init__(self, stream: Stream, index: PacketIndex) -> None:
        self.stream, self.index = stream, index

    def read(self, start: int, count: int, channel: int | str) -> np.ndarray:
        """Float32 (count,) from sample ``start``."""
        if (
            isinstance(channel, int)
            and self.stream.codec in ("opus", "vorbis")
            and self.index.channels in _VORBIS_ORDER
        ):
            channel = _VORBIS_ORDER[self.index.channels][channel]
        lead_in, packets = self.packets_for(start, count)
        decoder = self.stream.fresh_decoder()
        for _, _, packet in lead_in:
            with suppress(av.FFmpegError):  # it may need earlier packets itself
                decoder.decode(packet)
        window = np.empty(count, np.float32)
        filled = 0
        for placed in packets:
            samples = self._decode(decoder, placed, channel)
            if not filled:
                samples = samples[start - placed[1] :]
            samples = samples[: count - filled]
            window[filled : filled + len(samples)] = samples
            filled += len(samples)
        return window[:filled]

    def packets_for(self, start: int, count: int) -> tuple[list[Placed], Iterator[Placed]]:
        """The packets to decode and discard, and then those that hold the window."""
        needed = self._lead_in()
        # The window's first packet begins no earlier than the longest packet's length before it.
        packets = self._placed_packets(start - needed - self.index.longest if needed else start, start + count)
        before: list[Placed] = []
        for placed in packets:
            number, sample, _ = placed
            if sample + self.index.counts.item(number) > start:
                break
            before.append(placed)
        else:
            return [], packets
        if self.stream.codec == "mp3":
            first = len(before) - mp3_lead_in([packet.size for _, _, packet in before], self.index.rate)
        elif sample <= needed:
            first = 0
        else:
            first = bisect.bisect_right(before, sample - needed, key=lambda earlier: earlier[1]) - 1
        return before[max(0, first) :] if needed else [], itertools.chain([placed], packets)

    def _lead_in(self) -> int:
        codec, index = self.stream.codec, self.index
        if codec == "mp3" and index.rate < 32_000:
            return LOW_RATE_MP3_LEAD_IN
        if codec == "aac" and (index.profile != "LC" or index.longest > 1024):
            return _EXTENDED_AAC_LEAD_IN_SECONDS * index.rate
        return _LEAD_IN.get(codec, _OTHER_LEAD_IN)

    def _placed_packets(self, start: int, end: int) -> Iterator[Placed]:
        """The packets from the last landmark before sample ``start`` up to sample ``end``."""
        landmarks, counts = self.index.landmarks, self.index.counts
        first = max(0, int(landmarks["sample"].searchsorted(start)) - 1)
        last = int(landmarks["sample"].searchsorted(end))
        sample, first_number = landmarks[first].item()[:2]
        checksums = {number: checksum for _, number, _, _, checksum in landmarks[first:last].tolist()}
        ahead = counts[first_number : landmarks["packet"][last] if last < len(landmarks) else None].tolist()
        for number, (count, packet) in enumerate(zip(ahead, self._packets_from(first), strict=False), first_number):
            if number in checksums and checksums[number] != zlib.crc32(packet):
                raise ValueError(f"is damaged, or has changed: the packet at sample {sample} isn't the one counted")
            yield number, sample, packet
            sample += count
            if sample >= end:
                return

    def _packets_from(self, landmark: int) -> Iterator[av.Packet]:
        _, number, byte, time, checksum = self.index.landmarks[landmark].item()
        if self.stream.held:
            return itertools.islice(self.stream.held, number, None)
        # The landmark before is the second try: timestamps are rounded, and parsers need a run-up.
        targets = [(byte, time), self.index.landmarks[max(0, landmark - 1)].item()[2:4]]
        for target in targets:
            with suppress(av.FFmpegError):
                self.stream.seek(*target)
                packets = self.stream.packets()
                found = next((packet for packet in packets if packet.pos is not None and packet.pos >= byte), None)
                if found and (found.pos, zlib.crc32(found)) == (byte, checksum):
                    return itertools.chain([found], packets)
        self.stream.rewind()
        return itertools.islice(self.stream.packets(), number, None)

    def _decode(self, decoder: av.AudioCodecContext, placed: Placed, channel: int | str) -> np.ndarray:
        """What a packet adds to the recording, as float32 (n,)."""
        number, sample, packet = placed
        try:
            frames = decode_despite_tags(decoder, packet)
        except av.FFmpegError:
            frames = []
        samples = np.empty(sum(frame.samples for frame in frames), np.float32)
        is_filled = frames_to_mono(frames, channel, samples)
        count = self.index.counts.item(number)
        if number in self.index.delays:
            samples = samples[self.index.delays[number] :][:count]
        if not is_filled or len(samples) != count:
            raise ValueError(f"is damaged: the packet at {sample / self.index.rate:.3f} s won't decode")
        return samples


def mp3_lead_in(sizes: list[int], rate: int) -> int:
    """How many of the frames before a window, which have these sizes in bytes, an MP3's decoder must hear.

    Its filter banks need two, and the data of those may begin in earlier ones.
    """
    reservoir, header_bytes = (511, 38) if rate >= 32_000 else (255, 23)
    count = min(2, len(sizes))
    while count < len(sizes) and reservoir > 0:
        count += 1
        reservoir -= sizes[-count] - header_bytes
    return count
