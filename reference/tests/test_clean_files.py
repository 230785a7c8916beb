"""The fast path for clean files gives the bits of the counting reader, which defines a file's samples."""

import gc
import io
import os
import tracemalloc
from contextlib import closing, suppress
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile as sf
from hypothesis import given, settings, strategies as st

from audioref.datasets.audio_file import AudioFile
from audioref.datasets.decoding.clean import reader
from audioref.datasets.decoding.compressed import MOST_INDEXES, CompressedReader

ID3V2, ID3V1 = b"ID3\3\0\0\0\0\0\x20" + bytes(32), b"TAG" + bytes(125)


def sound(frames, channels):
    """Noise with silences, which make codecs switch block sizes and bit rates."""
    noise = np.random.default_rng(frames).uniform(-0.4, 0.4, (frames, channels))
    return (noise * (np.arange(frames) % 7000 < 3000)[:, None]).astype(np.float32)


def by_libsndfile(container, frames=40_000, rate=22_050, channels=1, **options):
    buffer = io.BytesIO()
    sf.write(buffer, sound(frames, channels), rate, format=container, **options)
    return buffer.getvalue()


def by_ffmpeg(container, codec, rate, frame_size=None, **options):
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container, container_options=options) as output:
        stream = output.add_stream(codec, rate, frame_size and {"frame_size": str(frame_size)}, layout="stereo")
        for start, block in zip(range(0, 40_000, 4000), np.split(sound(40_000, 2), 10), strict=True):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block.T), "fltp", "stereo")
            frame.sample_rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return buffer.getvalue()


FILES = {
    "flac": lambda: by_libsndfile("FLAC"),
    "flac of whole frames": lambda: by_libsndfile("FLAC", 3 * 4096, 11_025, 2),
    "flac of one frame": lambda: by_libsndfile("FLAC", 100, subtype="PCM_S8"),
    "flac of 8 channels": lambda: by_libsndfile("FLAC", 9000, 96_000, 8, subtype="PCM_24"),
    "flac with tags": lambda: ID3V2 + by_libsndfile("FLAC") + ID3V1,
    "flac of many frames": lambda: by_ffmpeg("flac", "flac", 37_800, frame_size=17),
    "mp3": lambda: by_libsndfile("MP3"),
    "mp3 at a low bit rate": lambda: by_libsndfile("MP3", 40_000, 8000, 2, compression_level=0.95),
    "mp3 with tags": lambda: ID3V2 + by_libsndfile("MP3", 80_000, 44_100, 2) + ID3V1,
    "mp3 by ffmpeg": lambda: by_ffmpeg("mp3", "libmp3lame", 48_000),
    "mp3 without a length": lambda: by_ffmpeg("mp3", "libmp3lame", 16_000, write_xing="0"),
    "vorbis": lambda: by_libsndfile("OGG", 80_000, 44_100, 2),
    "vorbis of one block size": lambda: by_libsndfile("OGG", rate=8000),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return str(tmp_path_factory.mktemp("clean") / "recording")


@pytest.fixture(scope="module")
def originals():
    files = {name: make() for name, make in FILES.items()}
    gc.collect()  # a forked worker that collects an encoder's resampler waits for its threads for ever
    return files


def open_both(path, data):
    """The fast reader or None, and a function that opens the counting one."""
    with open(path + ".new", "wb") as file:
        file.write(data)
    os.replace(path + ".new", path)
    return reader.open_clean(path, os.stat(path)), lambda: closing(CompressedReader(path, data.startswith(b"OggS")))


@pytest.mark.parametrize("name", FILES)
def test_a_clean_file_is_read_the_fast_way_with_the_same_bits(path, originals, name, monkeypatch):
    fast, open_counting = open_both(path, originals[name])
    monkeypatch.delattr(reader, "CompressedReader")  # so that it can't fall back
    with open_counting() as counting:
        assert (fast.rate, fast.channels, fast.frames) == (counting.rate, counting.channels, counting.frames)
        np.testing.assert_array_equal(fast.read(0, fast.frames, "mean"), counting.read(0, fast.frames, "mean"))
        whole = counting.read(0, fast.frames, fast.channels - 1)
    rng = np.random.default_rng(0)
    for start in [0, fast.frames - 1, *rng.integers(fast.frames, size=20).tolist()]:
        count = min(int(rng.integers(1, 9000)), fast.frames - start)
        np.testing.assert_array_equal(fast.read(start, count, fast.channels - 1), whole[start : start + count])


@settings(max_examples=150, deadline=None, database=None, derandomize=True)
@given(name=st.sampled_from(["flac", "mp3", "mp3 without a length", "vorbis"]), data=st.data())
def test_an_edited_file_is_declined_or_read_as_the_counting_reader_reads_it(path, originals, name, data):
    original = originals[name]
    with av.open(io.BytesIO(original)) as container:
        boundaries = sorted({packet.pos for packet in container.demux() if packet.size} | {0, len(original)})
    places = st.sampled_from(boundaries) | st.integers(0, len(original))
    # Any two places make a cut, a splice, a repeat or a join.
    head, tail = data.draw(places), data.draw(places)
    fast, open_counting = open_both(path, original[:head] + original[tail:] or b"?")
    try:
        samples = fast and fast.read(0, fast.frames, 0)
    except ValueError:  # which only the counting reader raises
        return
    if fast:
        with open_counting() as counting:
            np.testing.assert_array_equal(samples, counting.read(0, counting.frames, 0))


@pytest.mark.parametrize("name", ["flac", "mp3", "vorbis"])
def test_a_damaged_header_is_declined_or_read_and_never_crashes(path, originals, name):
    original, outcomes = originals[name], set()
    for position in range(200):
        fast, _ = open_both(path, original[:position] + bytes([original[position] ^ 0xFF]) + original[position + 1 :])
        outcomes.add(fast is None)
        assert open_both(path, original[: position + 1])[0] is None
    assert True in outcomes


def test_damage_inside_a_flac_frame_stops_only_the_windows_that_hold_it(path, originals):
    data = bytearray(originals["flac"])
    data[len(data) // 2] ^= 1
    open_both(path, bytes(data))
    np.testing.assert_array_equal(
        AudioFile(path).read(39_000, 9, 0), sf.read(io.BytesIO(originals["flac"]))[0][39_000:39_009]
    )
    with pytest.raises(ValueError, match="is damaged"):
        AudioFile(path).read(0, 40_000, 0)


@pytest.mark.parametrize("container", ["FLAC", "OGG", "MP3"])
def test_a_window_does_not_depend_on_the_files_that_were_read_before(tmp_path, container):
    """Files of one encoder share a decoder, also after one that is damaged."""
    contents = [by_libsndfile(container, frames) for frames in (40_000, 41_000, 42_000)]
    contents[2] = contents[2][:9000] + bytes(99) + contents[2][9099:]
    paths = [str(tmp_path / str(number)) for number in range(3)]
    readers = [open_both(path, data) for path, data in zip(paths, contents, strict=True)]
    with readers[0][1]() as counting:
        expected = counting.read(0, 40_000, 0)
    for start in (0, 1000, 7500, 20_000):
        for other in paths[1:]:
            with suppress(ValueError):
                AudioFile(other).read(0, 37_000, 0)
            np.testing.assert_array_equal(readers[0][0].read(start, 9000, 0), expected[start : start + 9000])


def test_memory_stays_flat_over_many_files(tmp_path, originals):
    def held_after(numbers):
        for number in numbers:
            (path := tmp_path / f"{number}.flac").write_bytes(originals["flac of one frame"])
            AudioFile(str(path)).read(0, 10, 0)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        full, later = held_after(range(MOST_INDEXES)), held_after(range(MOST_INDEXES, 3 * MOST_INDEXES))
    finally:
        tracemalloc.stop()
    assert later < 1.5 * full
