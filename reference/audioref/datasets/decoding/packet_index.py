"""How many samples each packet of a compressed stream holds, counted in one pass that decodes very few of them."""

import operator
import struct
import zlib
from array import array
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import av
import numpy as np

from audioref.datasets.decoding.flac import decode_despite_tags, holds_whole_frames
from audioref.datasets.decoding.headers import TRUNCATED
from audioref.datasets.decoding.stream import Stream

_SAMPLES_BETWEEN_LANDMARKS = 2**14
_LANDMARK = np.dtype([(name, np.int64) for name in ("sample", "packet", "byte", "time", "checksum")])
# Bare sequences of frames, which may have tags and other bytes between them. A full decode passes over those.
_UNFRAMED = ("mp3", "aac")


@dataclass(frozen=True)
class PacketIndex:
    """What one pass through a stream found.

    Attributes:
        channels: The fewest that any packet has.
        profile: FFmpeg's name for the codec's variant, such as "HE-AAC".
        counts: (packets,) the samples that each packet adds to the recording, without delay and padding.
        longest: The largest of those.
        delays: For each trimmed packet by its number, the samples to drop from its front.
        landmarks: Packets that can be recognised after a seek: the ``sample`` of the recording at which each begins,
            its ``packet`` number, its ``byte`` and ``time`` to seek by, and its ``checksum``. The first is packet 0.
    """

    rate: int
    channels: int
    profile: str | None
    frames: int
    counts: np.ndarray
    longest: int
    delays: dict[int, int]
    landmarks: np.ndarray


def index_packets(stream: Stream, keep_padding: bool = False) -> PacketIndex:
    """Reads a newly opened stream to its end."""
    counter, shape_of = _DecodingCounter(stream), _shape_function(stream)
    count_of_shape: dict[Hashable, int] = {}
    counts, landmarks = array("I"), array("q")
    delays: dict[int, int] = {}
    total, next_landmark, last_byte = 0, 0, -1
    delay = int.from_bytes(stream.header[10:12], "little") if stream.codec == "opus" else 0
    is_flac = stream.container == "flac"
    previous = None
    for packet in stream.all_packets():
        if is_flac and previous and not _follows(previous, packet):
            if not holds_whole_frames(bytes(previous)):
                raise ValueError(f"is damaged: the FLAC frames from byte {previous.pos} fail their checksum")
            last_count = counter.count(previous, None)
            total, counts[-1] = total - counts[-1] + last_count, last_count

        shape = shape_of(packet)
        # Asking for any side data is six times quicker than asking by name.
        if is_trimmed := next(packet.iter_sidedata(), None) is not None and packet.has_sidedata("skip_samples"):
            shape = None  # the demuxer may have shortened its duration
        count = count_of_shape.get(shape)
        if count is None:
            count = counter.count(packet, previous)
            if shape is not None:
                count_of_shape[shape] = count
            if previous is None and stream.codec == "vorbis":  # its first packet only primes the decoder
                delay = count

        if delay or is_trimmed or packet.is_discard:
            stated_delay, padding = _stated_trim(packet) if is_trimmed else (0, 0)
            delay = stated_delay or delay
            dropped = delays[len(counts)] = min(delay, count)
            delay -= dropped
            count = 0 if packet.is_discard else count - dropped
            if padding <= count and not keep_padding:
                count -= padding

        # The packets of an Ogg page or a Matroska block share a position. Only the first can be told by it.
        byte = packet.pos or -1
        if previous is None or (total >= next_landmark and byte > last_byte):
            landmarks.extend((total, len(counts), packet.pos or 0, packet.pts or 0, zlib.crc32(packet)))
            next_landmark = total + _SAMPLES_BETWEEN_LANDMARKS
        if byte > last_byte:
            last_byte = byte
        counts.append(count)
        total += count
        previous = packet

    if is_flac and previous:  # the length in its header says nothing after a cut, but a frame that stops short does
        if previous.pts is None and not holds_whole_frames(bytes(previous)):
            raise ValueError(TRUNCATED)
        try:
            last_count = counter.count(previous, None)
        except ValueError:
            raise ValueError(TRUNCATED) from None
        total, counts[-1] = total - counts[-1] + last_count, last_count
    longest = int(np.max(counts, initial=0))
    narrow_counts = np.asarray(counts).astype(np.min_scalar_type(longest))
    table = np.frombuffer(landmarks, _LANDMARK)
    return PacketIndex(counter.rate, counter.channels, counter.profile, total, narrow_counts, longest, delays, table)


def _follows(previous: av.Packet, packet: av.Packet) -> bool:
    """Whether FLAC's frame numbers run on, so that ``previous`` is a single frame with none lost after it."""
    return previous.pts is not None and packet.pts == previous.pts + (previous.duration or 0)


def _shape_function(stream: Stream) -> Callable[[av.Packet], Hashable]:
    """Packets of one shape decode to as many samples at the same rate. One of shape None must itself be decoded."""
    # Only in FLAC and Ogg files is a duration read from the packet itself. In MP4 and Matroska it is a claim.
    if stream.codec == "flac" and stream.container in ("flac", "ogg"):
        return _flac_shape
    if stream.codec == "opus":
        return operator.attrgetter("duration") if stream.container == "ogg" else _opus_shape
    if stream.codec == "vorbis":
        return _vorbis_shapes()
    if stream.codec in ("mp1", "mp2", "mp3"):
        return _mpeg_shape
    if stream.codec == "aac":
        return (lambda packet: "all alike") if stream.header and stream.container != "aac" else _adts_shape
    return lambda packet: None


def _vorbis_shapes() -> Callable[[av.Packet], Hashable]:
    """A packet's length follows from its own mode and that of the packet before, so this must see each in turn."""
    mode = None

    def shape(packet: av.Packet) -> Hashable:
        nonlocal mode
        # Encoders use two modes, and so one bit. Were there more, the duration would tell their lengths apart.
        previous_mode, mode = mode, bytes(packet)[0] & 2
        return previous_mode, mode, packet.duration

    return shape


def _flac_shape(packet: av.Packet) -> Hashable:
    """The duration, rate and channels; None for bytes that FFmpeg couldn't split into frames."""
    header = int.from_bytes(memoryview(packet)[2:4], "big")
    if header & 0x80:  # the three kinds of joint stereo are alike here
        header &= 0xFF8F
    return (duration, header) if (duration := packet.duration) else None


def _opus_shape(packet: av.Packet) -> Hashable:
    data = bytes(packet)
    has_frame_count = data[0] & 3 == 3
    return data[:2] if has_frame_count else data[0]


def _mpeg_shape(packet: av.Packet) -> Hashable:
    """The version, layer, rate and whether it is mono; None if the packet doesn't begin with a frame's header."""
    data = bytes(packet)
    return (data[1], data[2] & 0x0C, data[3] >= 0xC0) if data >= b"\xff\xe0" and len(data) > 3 else None


def _adts_shape(packet: av.Packet) -> Hashable:
    """The profile, rate and channels; None if the packet doesn't begin with a frame's header."""
    header = int.from_bytes(bytes(packet)[:4], "big")
    return header >> 6 if header >= 0xFFF00000 else None


def _stated_trim(packet: av.Packet) -> tuple[int, int]:
    """The encoder's delay, which may reach into later packets, and the padding at this packet's end, in samples."""
    return struct.unpack_from("<II", bytes(packet.get_sidedata("skip_samples")))


class _DecodingCounter:
    """Counts a packet's samples by decoding it, and notes the rate, channels and profile that it meets."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._decoder = stream.fresh_decoder()
        self._last_decoded: av.Packet | None = None
        self.rate = self.channels = 0
        self.profile: str | None = None

    def count(self, packet: av.Packet, previous: av.Packet | None) -> int:
        try:
            # A Vorbis packet's length depends on the one before.
            if self._stream.codec == "vorbis" and previous is not self._last_decoded:
                self._decoder.decode(previous)
            self._last_decoded = packet
            frames = decode_despite_tags(self._decoder, packet)
        except av.FFmpegError:
            if self._stream.container in _UNFRAMED:
                return 0
            raise ValueError(f"is damaged or truncated: the packet at byte {packet.pos} won't decode") from None
        for frame in frames:
            rate = self._decoder.sample_rate  # an MP3 frame is labelled with the rate of the frame before
            if self.rate not in (0, rate):
                raise changed_rate(self.rate, rate)
            self.rate, self.profile = rate, self._decoder.profile
            self.channels = min(self.channels or frame.layout.nb_channels, frame.layout.nb_channels)
        return sum(frame.samples for frame in frames)


def changed_rate(before: int, after: int) -> ValueError:
    return ValueError(f"changes its sample rate from {before} Hz to {after} Hz: convert it to one rate, or split it")
