"""Files as FFmpeg encodes, cuts and joins them, against a plain decode from start to end."""

import gc
import os
from contextlib import closing, suppress
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile as sf

from audioref import ClipDataset, MelDataset
from audioref.datasets.audio import read_recording
from audioref.datasets.audio_file import AudioFile
from audioref.datasets.decoding import compressed
from audioref.datasets.decoding.clean import reader
from audioref.datasets.decoding.packet_index import index_packets
from audioref.datasets.decoding.packet_reader import PacketReader
from audioref.datasets.decoding.stream import Stream
from audioref_conformance.kinds.recordings import decode

RATE = 48_000
CODECS = {"flac": "flac", "mp3": "libmp3lame", "opus": "libopus", "webm": "libopus", "m4a": "aac", "aac": "aac"}
SUFFIXES = [*CODECS, "ogg"]
# Opus approaches the state of a full decode, and never reaches it.
OPUS_TOLERANCE = 1e-4


@pytest.fixture
def without_the_fast_path(monkeypatch):
    monkeypatch.setattr(reader, "open_clean", lambda path, status: None)


@pytest.fixture(scope="module", autouse=True)
def no_garbage_for_later_workers():
    """A forked worker that collects an ``av.AudioResampler`` waits for its threads for ever."""
    yield
    gc.collect()


def signal(seed, seconds=2.5, channels=2):
    """A sweep (frames, channels) with bursts of noise, which make codecs switch block sizes and bit rates."""
    rng = np.random.default_rng(seed)
    time = np.arange(int(seconds * RATE) + rng.integers(2000))[:, None] / RATE
    bursts = np.repeat(rng.random(len(time) // 2400 + 1) < 0.3, 2400)[: len(time), None]
    sweeps = 0.2 * np.sin(2 * np.pi * (rng.uniform(200, 900, channels) + 50 * time) * time)
    return (sweeps + 0.1 * rng.normal(size=sweeps.shape) * bursts).astype(np.float32)


def encode(path, samples, rate=RATE, codec=None, video=False, aac_noise=False, **options):
    if path.suffix == ".ogg":  # PyAV's wheels have no libvorbis
        sf.write(path, samples, rate)
        return path
    layout = ["mono", "stereo"][samples.shape[1] - 1]
    codec = codec or CODECS[path.suffix[1:]]
    with av.open(path, "w", container_options=options) as output:
        if video:
            pictures = output.add_stream("mpeg4", rate=5, width=16, height=16)
        # The random numbers of AAC's noise substitution depend on all that was decoded before.
        aac = {"aac_pns": str(int(aac_noise)), "aac_coder": "fast"}
        settings = {"aac": aac, "libopus": {"compression_level": "1"}, "wmav2": {"b": "64000"}}.get(codec)
        stream = output.add_stream(codec, rate, settings, layout=layout)
        if video:
            for _ in range(10):
                output.mux(pictures.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", layout)
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def copy_packets(path, source, *spans):
    """As ``ffmpeg -c copy``: the packets in each span, given as shares of the source, with their old headers."""
    with av.open(source) as original, av.open(path, "w") as output:
        stream = output.add_stream_from_template(original.streams.audio[0])
        packets = [packet for packet in original.demux(audio=0) if packet.size]
        time = min(0, packets[0].pts)
        for begin, end in spans:
            for packet in packets[int(begin * len(packets)) : int(end * len(packets))]:
                packet.stream, packet.pts, packet.dts = stream, time, time
                time += packet.duration
                output.mux(packet)
    return path


def concatenate(path, *sources):
    path.write_bytes(b"".join(source if isinstance(source, bytes) else source.read_bytes() for source in sources))
    return path


def full_decode(path):
    """(frames, channels), with the delay and padding that FFmpeg itself trims."""
    with av.open(path) as container:
        decoder = stated = container.streams.audio[0].codec_context
        if stated.name == "opus":
            decoder = av.CodecContext.create("libopus", "r")
            decoder.extradata, decoder.layout = stated.extradata, stated.layout
            decoder.options = {"request_sample_fmt": "flt"}
        to_float, blocks = av.AudioResampler("fltp"), []
        for packet in container.demux(audio=0):
            with suppress(av.InvalidDataError):  # a tag between joined files
                blocks += [out.to_ndarray().T for frame in decoder.decode(packet) for out in to_float.resample(frame)]
    return np.concatenate(blocks)


def assert_windows_match(path, whole, seed=0, tolerance=None):
    if tolerance is None:
        tolerance = OPUS_TOLERANCE if path.suffix in (".opus", ".webm") else 0
    rng = np.random.default_rng(seed)
    # The first to open a short file holds its packets. The second has only their counts, and must seek.
    with closing(AudioFile(str(path))) as holding, closing(AudioFile(str(path))) as seeking:
        assert holding.frames == len(whole)
        np.testing.assert_allclose(holding.read(0, len(whole), "mean"), whole.mean(axis=1), 0, max(tolerance, 1e-7))
        for start in [len(whole) - 1, *rng.integers(len(whole), size=10).tolist(), 0]:
            count, channel = int(rng.integers(1, 9000)), int(rng.integers(whole.shape[1]))
            window = seeking.read(start, count, channel)
            np.testing.assert_allclose(window, whole[start : start + count, channel], 0, tolerance)
            np.testing.assert_array_equal(holding.read(start, count, channel), window)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_window_equals_the_full_decode_after_cuts_copies_joins_and_encodings(tmp_path, suffix, seed):
    rng = np.random.default_rng([seed, SUFFIXES.index(suffix)])
    path = encode(tmp_path / f"0.{suffix}", signal(seed, channels=1 + seed % 2))
    assert_windows_match(path, whole := full_decode(path), seed)
    for number, step in enumerate(rng.permutation(["cut", "splice", "encode"]), 1):
        source, path = path, tmp_path / f"{number}.{suffix}"
        a, b, c = np.sort(rng.uniform(0.05, 0.35, 3))
        if step == "cut":
            copy_packets(path, source, (a, 1 - b))
        elif step == "splice":  # as long as before by its first and last frames, and shorter by its middle
            copy_packets(path, source, (0, a + 0.1), (c + 0.2, 1))
        else:
            encode(path, whole[int(a * len(whole)) :])
        assert_windows_match(path, whole := full_decode(path), seed)
    if suffix not in ("m4a", "webm"):  # which `cat` can't join
        parts = [path, tmp_path / f"0.{suffix}", path]
        joined = concatenate(tmp_path / f"joined.{suffix}", *parts)
        whole = (
            np.concatenate(list(map(full_decode, parts))) if suffix in ("flac", "ogg", "opus") else full_decode(joined)
        )
        assert len(whole) > 0.95 * sum(len(full_decode(part)) for part in parts)
        assert_windows_match(joined, whole, seed)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.m4a", "alac", {}),
        ("a.mka", "flac", {}),
        ("a.oga", "flac", {}),
        ("a.wav", "libmp3lame", {}),
        ("a.mp3", None, {"write_xing": "0"}),
        ("a.m4a", None, {"movflags": "frag_keyframe+empty_moov", "frag_duration": "500000"}),
        ("a.webm", None, {"live": "1"}),
        ("a.mp4", "aac", {"video": True}),
        ("a.mkv", "libmp3lame", {"video": True}),
    ],
)
def test_other_containers_and_files_without_a_length(tmp_path, name, codec, options):
    path = encode(tmp_path / name, signal(0), codec=codec, **options)
    assert_windows_match(path, full_decode(path))


def test_vorbis_in_webm(tmp_path):
    path = copy_packets(tmp_path / "a.webm", encode(tmp_path / "a.ogg", signal(0)), (0, 1))
    assert_windows_match(path, full_decode(path), tolerance=0)


@pytest.mark.parametrize(
    ("suffix", "rate", "channels"),
    [("ogg", RATE, 3), ("ogg", RATE, 6), ("opus", RATE, 8), ("opus", 8000, 1), ("opus", 24_000, 2)],
)
def test_ogg_keeps_the_rate_and_channel_order_that_libsndfile_gives(tmp_path, suffix, rate, channels):
    path = tmp_path / f"a.{suffix}"
    sf.write(path, signal(0, 1, channels), rate, "OPUS" if suffix == "opus" else "VORBIS", format="OGG")
    # Opus's speech mode, used at low rates, settles more slowly still.
    tolerance = 0.003 if rate < RATE else OPUS_TOLERANCE
    assert_windows_match(path, sf.read(path, dtype="float32", always_2d=True)[0], tolerance=tolerance)


def test_low_rate_opus_whose_packets_cross_pages(tmp_path):
    """At a high bit rate, FFmpeg fills a page before a second is over, and libsndfile refuses such a file."""
    samples = np.random.default_rng(0).uniform(-0.3, 0.3, (24_000, 2)).astype(np.float32)
    path = tmp_path / "a.opus"
    with av.open(path, "w", container_options={"page_duration": "9000000"}) as output:
        stream = output.add_stream("libopus", 24_000, {"b": "512000", "vbr": "off"}, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.tile(samples, (3, 1)).reshape(1, -1), "flt", "stereo")
        frame.sample_rate, frame.pts = 24_000, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    assert np.corrcoef(read_recording(path, 24_000), np.tile(samples[:, 0], 3))[0, 1] > 0.99


@pytest.mark.parametrize("channels", [8, 9])
def test_the_mean_of_many_channels(tmp_path, channels):
    sf.write(path := tmp_path / "a.ogg", signal(0, 0.2, channels), RATE)
    np.testing.assert_allclose(read_recording(path, RATE, channel="mean"), sf.read(path)[0].mean(axis=1), atol=1e-6)


def test_aac_with_an_upper_band_of_its_own_is_decoded_from_seconds_before(tmp_path):
    """FFmpeg can't encode HE-AAC, so the index is told that this is some."""
    stream = Stream(str(encode(tmp_path / "a.m4a", signal(0, 4, 1))))
    index = index_packets(stream)
    plain, extended = (
        PacketReader(stream, replace(index, profile=profile)).packets_for(3 * RATE, 1)[0][0][1]
        for profile in (index.profile, "HE-AAC")
    )
    assert (plain > 2.9 * RATE, extended) == (True, 0)


def test_joined_webm_is_read_and_joined_mp4_is_refused(tmp_path):
    webm, mp4 = (encode(tmp_path / f"a.{suffix}", signal(0, 1)) for suffix in ("webm", "m4a"))
    assert len(read_recording(concatenate(tmp_path / "b.webm", webm, webm), RATE)) >= 2 * len(full_decode(webm))
    with pytest.raises(ValueError, match=r"b\.m4a holds several MP4 files"):
        read_recording(concatenate(tmp_path / "b.m4a", mp4, mp4), RATE)


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg", "aac"])
def test_a_change_of_rate_is_refused_and_one_of_channels_is_read(tmp_path, suffix):
    stereo = encode(tmp_path / f"a.{suffix}", signal(0, 1))
    slower = concatenate(tmp_path / f"b.{suffix}", stereo, encode(tmp_path / f"low.{suffix}", signal(1, 1), 16_000))
    with pytest.raises(ValueError, match=f"b.{suffix} changes its sample rate from 48000 Hz to 16000 Hz"):
        read_recording(slower, RATE)
    mono = encode(tmp_path / f"mono.{suffix}", signal(1, 1, 1))
    narrower = concatenate(tmp_path / f"c.{suffix}", stereo, mono)
    assert len(read_recording(narrower, RATE, channel="mean")) >= len(full_decode(stereo)) + len(full_decode(mono))
    with pytest.raises(ValueError, match="has 1 channel"):
        read_recording(narrower, RATE, channel=1)


def test_a_tag_between_links_is_passed_over(tmp_path):
    link = encode(tmp_path / "a.ogg", signal(0, 1))
    path = concatenate(tmp_path / "b.ogg", link, b"TAG" + bytes(125), link, b"TAG" + bytes(125))
    assert_windows_match(path, np.tile(full_decode(link), (2, 1)))


@pytest.mark.parametrize("suffix", ["flac", "ogg", "opus"])
@pytest.mark.parametrize("length", [1, 20_000])
def test_damage_is_refused_and_never_moves_what_follows(tmp_path, suffix, length):
    path = encode(tmp_path / f"a.{suffix}", signal(0, 8))
    data = bytearray(path.read_bytes())
    middle = len(data) // 3
    data[middle : middle + length] = bytes(byte ^ 1 for byte in data[middle : middle + length])
    path.write_bytes(data)
    with pytest.raises(ValueError, match=f"a.{suffix} is damaged"):
        read_recording(path, RATE)


@pytest.mark.parametrize(("suffix", "options"), [("m4a", {}), ("m4a", {"movflags": "faststart"}), ("webm", {})])
def test_a_truncated_container_is_refused(tmp_path, suffix, options):
    path = encode(tmp_path / f"a.{suffix}", signal(0, 1), **options)
    os.truncate(path, path.stat().st_size * 3 // 4)
    with pytest.raises(ValueError, match=f"a.{suffix} is truncated"):
        read_recording(path, RATE)


@pytest.mark.parametrize("suffix", ["mp3", "m4a", "opus"])
def test_a_window_has_the_same_bits_whatever_was_read_before(tmp_path, suffix):
    with closing(AudioFile(str(encode(tmp_path / f"a.{suffix}", signal(0), aac_noise=True)))) as file:
        reads = [(file.read(start, 9000, 0), file.read(52_000, 30_000, 0))[1] for start in range(0, 90_000, 22_000)]
    assert all(np.array_equal(read, reads[0]) for read in reads)


@pytest.mark.parametrize("suffix", ["flac", "m4a", "ogg"])
@pytest.mark.usefixtures("without_the_fast_path")
def test_a_seek_that_lands_elsewhere_is_noticed(tmp_path, monkeypatch, suffix):
    path = encode(tmp_path / f"a.{suffix}", signal(0))
    seek = Stream.seek
    monkeypatch.setattr(Stream, "seek", lambda stream, byte, time: seek(stream, byte + 9000, time + 40_000))
    assert_windows_match(path, full_decode(path))


@pytest.mark.usefixtures("without_the_fast_path")
def test_a_file_is_counted_once_unless_it_changes(tmp_path, monkeypatch):
    counted, index_packets = [], compressed.index_packets
    monkeypatch.setattr(compressed, "index_packets", lambda stream: counted.append(1) or index_packets(stream))
    for times, seconds in enumerate([1, 2], 1):
        path = encode(tmp_path / "a.flac", signal(0, seconds))
        assert [len(read_recording(path, RATE)) // RATE for _ in range(2)] == [seconds] * 2
        assert len(counted) == times


def test_the_datasets_read_m4a_and_webm_whatever_their_names(tmp_path):
    paths = [encode(tmp_path / f"a.{suffix}", signal(0, 1)) for suffix in ("m4a", "webm")]
    assert len(MelDataset(tmp_path)) == 2
    for path in paths:
        whole = full_decode(path)[:, 0]
        name = path.rename(tmp_path / f"10:00, ü %d{path.suffix}.wav").name
        clip, _ = ClipDataset({"fn": [name], "pos": [0.5]}, tmp_path, RATE, 0.5, standardize=False)[0]
        np.testing.assert_allclose(clip, whole[12_000:36_000], 0, OPUS_TOLERANCE)


def test_a_playlist_and_an_unsupported_encoding_are_refused(tmp_path):
    encode(tmp_path / "a.flac", signal(0, 1))
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile a.flac\n")
    with pytest.raises(ValueError, match=r"list\.wav is truncated, or not audio"):
        read_recording(tmp_path / "list.wav", RATE)
    with pytest.raises(ValueError, match=r"a\.mka is encoded as wmav2, which isn't supported"):
        read_recording(encode(tmp_path / "a.mka", signal(0, 1), codec="wmav2"), RATE)


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    path, samples = tmp_path / "tagged.flac", signal(0, channels=1)
    with sf.SoundFile(path, "w", RATE, 1) as file:
        file.title = "cafX"
        file.write(samples)
    path.write_bytes(path.read_bytes().replace(b"cafX", "café".encode("latin-1"), 1))
    np.testing.assert_allclose(read_recording(path, RATE), samples[:, 0], atol=2**-15)
    np.testing.assert_allclose(decode(path).samples, samples, atol=2**-15)
