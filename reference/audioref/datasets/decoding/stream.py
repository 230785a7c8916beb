"""A file's audio stream, opened with PyAV."""

import itertools
import operator
import os
from collections.abc import Iterator
from typing import Any, cast

import av

# Not playlists and their like, through which a file could make FFmpeg open other files.
_CONTAINERS = "aac,ac3,aiff,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,ogg,wav,wv"
# Those known to give a packet's samples at once, and to forget what came long before. Any "pcm_…" is read too.
_CODECS = {"aac", "ac3", "alac", "eac3", "flac", "mp1", "mp2", "mp3", "opus", "vorbis", "wavpack"}
# A flush leaves AAC's noise generator running and MP3's reservoir filled, so a clip would depend on those before it.
# FFmpeg's own Opus decoder doesn't give the values of the reference decoder, libopus.
_NEW_DECODERS = {"aac": "aac", "mp3": "mp3float", "opus": "libopus"}
# A short stream's packets stay in memory once they have been read, which spares its windows a seek.
_MOST_BYTES_HELD, _MOST_PACKETS_HELD = 2**20, 4096
# These seek by time through searches and estimates, and by byte exactly.
_SEEKS_BY_BYTE = {"aac", "flac", "mp3", "ogg"}
# Before version 19, PyAV refuses a file whose tags aren't UTF-8, unless it is given this argument.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


class Stream:
    """The first audio stream of a file, or of bytes ``span[0]`` to ``span[1]`` of it.

    Attributes:
        container: FFmpeg's name for the file's format.
        codec: FFmpeg's name for the encoding.
        header: The codec's own header.
        held: All the packets of a short stream, after ``all_packets``.
    """

    def __init__(self, path: str, span: tuple[int, int] | None = None) -> None:
        self.span = span
        self.held: list[av.Packet] | None = None
        self._size = span[1] - span[0] if span else os.path.getsize(path)
        self._url = f"subfile,,start,{span[0]},end,{span[1]},,:file:{path}" if span else f"file:{path}"
        self._open()

    def _open(self) -> None:
        options = {"format_whitelist": _CONTAINERS}
        try:
            self._input = av.open(self._url, container_options=options, **ANY_TAGS)
        except av.FFmpegError as error:
            raise ValueError(f"is truncated, or not audio in a known format: {error.strerror}") from None
        if not self._input.streams.audio or not self._input.streams.audio[0].codec_context:
            self.close()
            raise ValueError("has no audio stream in a known encoding")
        self.audio = self._input.streams.audio[0]
        for other in self._input.streams:
            if other is not self.audio:
                other.discard = av.stream.Discard.all
        self.container: str = self._input.format.name
        self.codec: str = self.audio.codec_context.codec.canonical_name
        self.header: bytes = self.audio.codec_context.extradata or b""
        self._decoder: av.AudioCodecContext | None = None
        if self.codec not in _CODECS and not self.codec.startswith("pcm_"):
            self.close()
            raise ValueError(f"is encoded as {self.codec}, which isn't supported: convert it to FLAC")

    def packets(self) -> Iterator[av.Packet]:
        """From the present place on, without empty ones, which would tell a decoder to stop."""
        return filter(operator.attrgetter("size"), self._input.demux(self.audio))

    def all_packets(self) -> Iterator[av.Packet]:
        """``packets`` of a newly opened stream."""
        packets = self.packets()
        if self._size > _MOST_BYTES_HELD:
            return packets
        first = list(itertools.islice(packets, _MOST_PACKETS_HELD))
        if len(first) < _MOST_PACKETS_HELD:
            self.held = first
        return itertools.chain(first, packets)

    def seek(self, byte: int, time: int) -> None:
        """Tries to move to, or before, the packet at this byte and timestamp. The caller must see where it landed."""
        if self.container in _SEEKS_BY_BYTE:
            self._input.seek(byte, unsupported_byte_offset=True)
        else:
            self._input.seek(time, stream=self.audio)

    def rewind(self) -> None:
        """Goes back to the first packet, with no seek."""
        self.close()
        self._open()

    def fresh_decoder(self) -> av.AudioCodecContext:
        """A decoder that remembers nothing, and trims neither delay nor padding."""
        if self._decoder and self.codec in ("opus", "vorbis"):  # slow to set up, and a flush clears them fully
            self._decoder.flush_buffers()
            return self._decoder
        decoder = stated = self.audio.codec_context  # not every codec's settings can be copied to a new decoder
        if self.codec in _NEW_DECODERS:
            decoder = cast(av.AudioCodecContext, av.CodecContext.create(_NEW_DECODERS[self.codec], "r"))
            decoder.extradata, decoder.layout, decoder.sample_rate = self.header, stated.layout, stated.sample_rate
        if decoder.is_open:
            decoder.flush_buffers()
        else:
            configure_decoder(decoder, self.codec)
        self._decoder = decoder
        return decoder

    def close(self) -> None:
        self._input.close()


def configure_decoder(decoder: av.AudioCodecContext, codec: str) -> None:
    """Sets a decoder that isn't open yet to one thread, to trimming nothing, and to noticing damage where it can."""
    decoder.thread_count = 1
    decoder.options = {"flags2": "+skip_manual"}
    if codec == "opus":
        decoder.options["request_sample_fmt"] = "flt"
    if codec == "flac":
        decoder.options |= {"err_detect": "crccheck+explode", "request_sample_fmt": "s16p"}  # wider where needed
