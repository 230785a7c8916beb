import os
import re
import struct
from contextlib import closing

import numpy as np
import pytest
import scipy.signal
import soundfile as sf

from audioref import ClipDataset
from audioref.datasets import containers, mp3
from audioref.datasets.audio import find_recordings, read_recording
from audioref.datasets.audio_file import AudioFile

# An MP3 decoder rounds differently with the number of frames that it has decoded.
MP3_ROUNDING = 1e-6


def bursts(frames, channels=1):
    """Noise with silences, which make codecs switch block sizes and bit rates."""
    noise = np.random.default_rng(0).uniform(-0.4, 0.4, (frames, channels))
    return noise * (np.arange(frames) % 30000 < 9000)[::-1, None]


def assert_windows_match(path, starts, tolerance=0):
    whole = sf.read(path, dtype="float32", always_2d=True, frames=sf.info(path).frames)[0][:, 0]
    with closing(AudioFile(str(path))) as file:
        for start in starts(len(whole)):
            np.testing.assert_allclose(file.read(start, 1500, 0), whole[start : start + 1500], 0, tolerance)


def there_and_back(frames):
    return [*range(0, frames, frames // 23), frames - 1, *range(frames - 700, 0, -(frames // 11)), 0]


@pytest.mark.parametrize(
    ("name", "subtype", "frames"),
    [
        *[("a.wav", subtype, 20000) for subtype in ("PCM_U8", "PCM_24", "PCM_32", "DOUBLE", "ULAW", "MS_ADPCM")],
        ("unseekable.wav", "GSM610", 5000),
        ("a.flac", "PCM_S8", 20000),
        ("a.flac", "PCM_24", 20000),
        ("one_page.ogg", "VORBIS", 3000),
        ("a.ogg", "VORBIS", 150000),
    ],
)
def test_every_window_equals_the_full_decode_in_any_order(tmp_path, name, subtype, frames):
    sf.write(tmp_path / name, bursts(frames), 22050, subtype)
    assert_windows_match(tmp_path / name, there_and_back)


@pytest.mark.parametrize(("rate", "channels"), [(24000, 2), (16000, 1), (48000, 2)])
@pytest.mark.parametrize("mode", ["VARIABLE", "CONSTANT"])
def test_mp3_windows_match_where_the_bit_reservoir_reaches_far_back(tmp_path, rate, channels, mode):
    sf.write(tmp_path / "a.mp3", bursts(90000, channels), rate, bitrate_mode=mode, compression_level=0.95)
    assert_windows_match(tmp_path / "a.mp3", lambda _: range(79000, 86000, 500), MP3_ROUNDING)


def test_the_mp3_lead_in_follows_the_smallest_frame():
    layouts = [(48000, 2), (48000, 1), (32000, 2), (24000, 2), (24000, 1), (8000, 1)]
    assert [mp3.lead_in(*layout) for layout in layouts] == [8064, 5760, 3456, 47808, 12672, 1728]


def test_a_short_mp3_gives_the_same_bits_whatever_was_read_before(tmp_path):
    sf.write(tmp_path / "a.mp3", bursts(60000), 44100)
    with closing(AudioFile(str(tmp_path / "a.mp3"))) as file:
        reads = [(file.read(start, 1152, 0), file.read(52000, 2000, 0))[1] for start in range(0, 9000, 1100)]
    assert all(np.array_equal(read, reads[0]) for read in reads)


def test_a_long_mp3_is_read_on_one_handle(tmp_path):
    sf.write(tmp_path / "a.mp3", bursts(2**19 + 5000), 48000)
    assert_windows_match(tmp_path / "a.mp3", there_and_back, MP3_ROUNDING)


@pytest.mark.parametrize("name", ["robin.ogg", "speech.ogg", "humpback.ogg", "common_voice.mp3", "bus.opus"])
def test_windows_of_real_recordings_equal_the_full_decode(shared_data, name):
    assert_windows_match(shared_data / "audio" / name, there_and_back, 0 if name.endswith("ogg") else MP3_ROUNDING)


def test_every_real_recording_reads_or_is_refused_by_name(shared_data):
    paths = [path for path in find_recordings(shared_data / "audio") if path.name != "empty_2c.wav"]
    lengths = {path.name: len(read_recording(path, sf.info(path).samplerate)) for path in paths}
    assert (len(lengths), lengths["common_voice.mp3"], lengths["unknown_length.flac"]) == (15, 114048, 336410)
    with pytest.raises(ValueError, match=r"empty_2c\.wav is empty"):
        read_recording(shared_data / "audio/empty_2c.wav", 8000)


def write_without_length(path):
    """A file whose header doesn't give its true length. Returns what it decodes to."""
    if path.suffix == ".mp3":  # frames this small have no room for a Xing header, so the length is estimated
        sf.write(path, bursts(88200), 44100, bitrate_mode="CONSTANT", compression_level=0.99)
        whole = sf.read(path, dtype="float32")[0]
    else:
        sf.write(path, bursts(88200), 44100)
        whole = sf.read(path, dtype="float32")[0]
        data = path.read_bytes()
        path.write_bytes(data[:22] + bytes(4) + data[26:])
    assert sf.info(path).frames > len(whole)
    return whole


@pytest.mark.parametrize("name", ["estimate.mp3", "unknown.flac"])
@pytest.mark.parametrize("duration", [0.5, 0.002])
def test_windows_end_where_the_audio_ends_and_not_where_the_header_says(tmp_path, name, duration):
    whole = write_without_length(tmp_path / name)
    end = len(whole) / 44100
    for outside in (end + 0.003, 1e9):
        table = {"fn": [name] * 2, "pos": [end, outside]}
        dataset = ClipDataset(table, tmp_path, 44100, duration, standardize=False)
        with pytest.raises(ValueError, match=rf"past the end \({end:.3f} s\)"):
            dataset[1]
    start = int((end - duration) * 44100)
    np.testing.assert_allclose(dataset[0][0], whole[start : start + round(duration * 44100)], 0, MP3_ROUNDING)
    np.testing.assert_allclose(read_recording(tmp_path / name, 44100), whole, 0, MP3_ROUNDING)


def test_an_mp3_longer_than_its_estimated_length_is_read_to_its_end(tmp_path):
    path = tmp_path / "a.mp3"
    sf.write(path, bursts(210000)[::-1] * np.geomspace(1, 0.1, 210000)[:, None], 44100)
    whole = sf.read(path, dtype="float32")[0]
    path.write_bytes(path.read_bytes()[417:])  # without the Xing frame, the codec's delay of 1,105 samples stays
    assert sf.info(path).frames < 150000
    np.testing.assert_allclose(read_recording(path, 44100)[1105:211105], whole, 0, MP3_ROUNDING)
    dataset = ClipDataset({"fn": ["a.mp3"] * 2, "pos": [4.25, 4.9]}, tmp_path, 44100, 0.5, standardize=False)
    np.testing.assert_allclose(dataset[0][0], whole[176400 - 1105 :][:22050], 0, MP3_ROUNDING)
    with pytest.raises(ValueError, match=r"past the end \(4.807 s\)"):
        dataset[1]


@pytest.mark.parametrize("suffix", ["wav", "aiff", "au", "caf", "w64", "rf64", "nist", "flac", "ogg", "mp3"])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_truncated_file_is_refused_even_for_a_window_in_what_is_left(tmp_path, suffix, share):
    path = tmp_path / f"cut.{suffix}"
    sf.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, 80000), 16000)
    assert len(read_recording(path, 16000)) == 80000
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(ValueError, match=rf"row 0: .*cut.{suffix} is truncated"):
        ClipDataset({"fn": [path.name], "pos": [0]}, tmp_path, 16000, 0.1)[0]


def test_a_truncated_mp3_is_noticed_behind_a_tag_and_a_tag_after_an_ogg_is_harmless(tmp_path):
    for suffix in ("mp3", "ogg"):
        sf.write(tmp_path / f"a.{suffix}", bursts(40000), 16000)
    tagged, ogg = tmp_path / "a.mp3", tmp_path / "a.ogg"
    tagged.write_bytes(b"ID3\3\0\0\0\0\2\1" + bytes(257) + tagged.read_bytes()[:-1000])
    assert mp3.missing_bytes(tagged) == 1000
    ogg.write_bytes(ogg.read_bytes() + b"TAG" + bytes(125))
    assert len(read_recording(ogg, 16000)) == 40000


def patched_wav(path, offset, value):
    sf.write(path, np.full(100, 0.5), 8000)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, offset, value)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0x7FFFFFFF, 201])
def test_a_wav_written_to_a_pipe_or_without_its_pad_byte_is_whole(tmp_path, size):
    assert read_recording(patched_wav(tmp_path / "a.wav", 40, size), 8000).tolist() == [0.5] * 100


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [(40, 202, "is truncated"), (24, 2**31 - 1, "sample rate of 2147483647 Hz"), (24, 1, "1 Hz, too low")],
)
def test_a_header_never_sizes_an_allocation(tmp_path, offset, value, message):
    with pytest.raises(ValueError, match=f"a.wav.*{message}"):
        read_recording(patched_wav(tmp_path / "a.wav", offset, value), 8000)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.wav", b"", r"is empty \(0 bytes\)"),
        ("a.wav", b"RIFF", "is truncated, or not audio"),
        ("a.flac", b"<html>" * 99, "is truncated, or not audio"),
        ("a.raw", b"<html>" * 99, "is truncated, or not audio"),
        ("a.au", b"<html>" * 99, "is not audio"),
    ],
)
def test_what_is_not_audio_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{re.escape(str(tmp_path / name))} {message}"):
        read_recording(tmp_path / name, 8000)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.wav")
    with pytest.raises(ValueError, match=r"a\.wav is not a regular file"):
        read_recording(tmp_path / "a.wav", 8000)
    with pytest.raises(ValueError, match=r"a\.wav is not a regular file"):
        ClipDataset(tmp_path / "a.wav", tmp_path, 8000, 1)


def test_no_frames_nan_samples_and_damage_are_named(tmp_path):
    sf.write(tmp_path / "none.wav", np.zeros(0), 8000)
    sf.write(tmp_path / "nan.wav", [0, 0, np.nan], 8000, "FLOAT")
    sf.write(tmp_path / "hole.flac", np.random.default_rng(0).uniform(-1, 1, 80000), 8000)
    data = (tmp_path / "hole.flac").read_bytes()
    (tmp_path / "hole.flac").write_bytes(data[:20000] + bytes(9000) + data[29000:])
    for name, message in [("none.wav", "no frames"), ("nan.wav", "NaN .* at frame 2"), ("hole.flac", "is damaged")]:
        with pytest.raises(ValueError, match=f"{name} .*{message}"):
            read_recording(tmp_path / name, 8000)


def test_a_recording_longer_than_a_block_is_read_whole_and_resampled(tmp_path):
    samples = np.random.default_rng(0).integers(-30000, 30000, (600000, 2), dtype=np.int16)
    sf.write(tmp_path / "a.wav", samples, 48000)
    np.testing.assert_array_equal(read_recording(tmp_path / "a.wav", 48000), samples[:, 0] / 32768)
    resampled = read_recording(tmp_path / "a.wav", 16000, channel="mean")
    assert resampled.dtype == np.float32
    np.testing.assert_allclose(resampled, scipy.signal.resample(samples.mean(axis=1) / 32768, 200000), atol=1e-6)


def test_recordings_are_found_below_a_folder_without_hidden_files_or_loops(tmp_path):
    for name in ["b.WAV", "a/c.flac", "a/._c.flac", ".cache/d.wav", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert find_recordings(tmp_path) == [tmp_path / "a/c.flac", tmp_path / "b.WAV"]
    with pytest.raises(FileNotFoundError, match="gone is not a folder"):
        find_recordings(tmp_path / "gone")
    with pytest.raises(NotADirectoryError):
        find_recordings(tmp_path / "b.WAV")


@pytest.mark.parametrize(
    ("first", "last"), [(0x7F000000, 0x7F00000F), (0x7FFF0000, 0x8000002F), (0xFFFF0000, 2**32 + 63)]
)
def test_only_sizes_in_the_placeholder_ranges_excuse_missing_bytes(first, last):
    sizes = [first - 1, first, last, last + 1]
    missing = [containers.missing_chunk_bytes(f"data : {size} (should be 200)") for size in sizes]
    assert missing == [first - 201, 0, 0, last - 199]


def ogg_page(flags, stream, granule, segments=(b"abc",)):
    header = struct.pack("<4sBBqIIIB", b"OggS", 0, flags, granule, stream, 0, 0, len(segments))
    return header + bytes(map(len, segments)) + b"".join(segments)


@pytest.mark.parametrize(
    ("streams", "granules", "frames"),
    [
        ((7000, 7000), (100, 350), 250),
        ((7000, 7000), (0, 350), 350),
        ((7000, 7000), (350, 350), 0),
        ((7000, 7000), (351, 350), None),
        ((7000, 7000), (-1, 350), None),
        *[(streams, (100, 350), None) for other in (6000, 8000) for streams in [(other, 7000), (7000, other)]],
        *[((other, other), (100, 350), None) for other in (6000, 8000)],
    ],
)
def test_the_last_ogg_page_is_measured_only_within_the_first_stream(tmp_path, streams, granules, frames):
    (tmp_path / "a.ogg").write_bytes(ogg_page(2, 7000, 0) + b"".join(map(ogg_page, (0, 4), streams, granules)))
    assert containers.ogg_ending(str(tmp_path / "a.ogg")) == (False, frames)


@pytest.mark.parametrize("shortfall", [2303, 2304, 2305])
def test_an_mp3_may_fall_two_frames_short_of_its_header_and_no_more(tmp_path, shortfall):
    path = tmp_path / "a.mp3"
    length = 10 * 1152 - 1105 + shortfall % 1152  # the codec's delay is 1,105 samples
    sf.write(path, bursts(length), 44100)
    data = bytearray(path.read_bytes())
    counts = data.index(b"Xing") + 8
    frames, size = struct.unpack_from(">II", data, counts)
    decodable = frames * 1152 - 1105
    struct.pack_into(">II", data, counts, frames + (decodable + shortfall - length) // 1152, size + 1)
    path.write_bytes(data)
    assert sf.info(path).frames == decodable + shortfall
    if shortfall > 2304:
        with pytest.raises(ValueError, match=r"a\.mp3 is truncated"):
            read_recording(path, 44100)
    else:
        assert len(read_recording(path, 44100)) == decodable


@pytest.mark.parametrize("last_flags", [0, 4])
@pytest.mark.parametrize("tail", [b"", b"TAG" + bytes(125)])
def test_ogg_pages_of_the_largest_size_are_measured(tmp_path, last_flags, tail):
    headers = [(2, 0), (0, 10), (0, 100), (last_flags, 350)]
    pages = [ogg_page(flags, 7, granule, [bytes(255)] * 255) for flags, granule in headers]
    (tmp_path / "a.ogg").write_bytes(b"".join(pages) + tail)
    # Bytes after a page that doesn't end the stream are the start of a page that was cut off.
    assert containers.ogg_ending(str(tmp_path / "a.ogg")) == (bool(tail) and not last_flags, 250)
