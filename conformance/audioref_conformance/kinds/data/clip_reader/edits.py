"""Files as FFmpeg and ``cat`` leave them. The packets stay whole, so the originals' full decodes are the truth."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from audioref_conformance.kinds.data.clip_reader.driver import noise, written
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.recordings import Recording, decode

# How far FFmpeg's Vorbis timestamps stray at a change of block size: a quarter of 2,048 less 256.
_TIMESTAMP_ERROR = 448


@contextmanager
def cut_flac(trial: ClipReaderTrial, rate: int, seconds: float) -> Iterator[Recording]:
    """As ``ffmpeg -ss … -c copy`` leaves it: about ``seconds`` long, with the old header and frame numbers."""
    import av

    with written(trial, noise(round(1.5 * seconds * rate)), rate, "flac") as source:
        original, path = decode(source), source.with_name("cut.flac")
        with av.open(source) as reader, av.open(path, "w") as writer:
            stream = writer.add_stream_from_template(reader.streams.audio[0])
            packets = [packet for packet in reader.demux(audio=0) if packet.size]
            first = len(packets) // 3
            dropped = sum(packet.duration or 0 for packet in packets[:first])
            for packet in packets[first:]:
                packet.stream = stream
                writer.mux(packet)
        yield _holding(original, path, original.samples[dropped:])


@contextmanager
def reencoded_ogg(trial: ClipReaderTrial, rate: int, seconds: float) -> Iterator[Recording]:
    """As ``ffmpeg -i a.ogg b.ogg`` leaves it: some pages state positions that their packets don't add up to."""
    import av

    with written(trial, noise(round(seconds * rate)), rate, "ogg") as source:
        original, path = decode(source), source.with_name("reencoded.ogg")
        with av.open(source) as reader, av.open(path, "w", options={"page_duration": "200000"}) as writer:
            stream = writer.add_stream_from_template(reader.streams.audio[0])
            packets = [packet for packet in reader.demux(audio=0) if packet.size]
            for number, packet in enumerate(packets):
                if len(packets) // 4 < number < 3 * len(packets) // 4:
                    packet.duration = (packet.duration or 0) + _TIMESTAMP_ERROR  # a page's position is where it ends
                packet.stream = stream
                writer.mux(packet)
        yield _holding(original, path, original.samples)


@contextmanager
def joined(trial: ClipReaderTrial, rate: int, seconds: float, suffix: str) -> Iterator[Recording]:
    """As ``cat a b`` leaves it: two files of ``seconds`` each."""
    with (
        written(trial, noise(round(seconds * rate), 1), rate, suffix) as first,
        written(trial, noise(round(seconds * rate), 2), rate, suffix) as second,
    ):
        path = first.with_name(f"joined.{suffix}")
        path.write_bytes(first.read_bytes() + second.read_bytes())
        parts = decode(first), decode(second)
        yield _holding(parts[0], path, np.concatenate([part.samples for part in parts]))


def _holding(original: Recording, path: Path, samples: np.ndarray) -> Recording:
    return replace(original, path=path, name=path.name, samples=samples, header_frames=len(samples))
