import os
import re
import struct
from contextlib import closing

import numpy as np
import pytest
import scipy.signal
import soundfile as sf

from audioref import ClipDataset
from audioref.datasets.audio import find_recordings, read_recording
from audioref.datasets.audio_file import AudioFile

# The full decodes here are libsndfile's, whose MP3 and Vorbis decoders round differently from FFmpeg's.
ROUNDING = 1e-5


def bursts(frames, channels=1):
    """Noise with silences, which make codecs switch block sizes and bit rates."""
    noise = np.random.default_rng(0).uniform(-0.4, 0.4, (frames, channels))
    return noise * (np.arange(frames) % 30000 < 9000)[::-1, None]


def assert_windows_match(path, starts, tolerance=0):
    whole = sf.read(path, dtype="float32", always_2d=True, frames=sf.info(path).frames)[0][:, 0]
    with closing(AudioFile(str(path))) as file:
        assert file.frames == len(whole)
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
        ("one_page.ogg", "VORBIS", 9900),
        ("a.ogg", "VORBIS", 150000),
    ],
)
def test_every_window_equals_the_full_decode_in_any_order(tmp_path, name, subtype, frames):
    sf.write(tmp_path / name, bursts(frames), 22050, subtype)
    assert_windows_match(tmp_path / name, there_and_back, ROUNDING if subtype == "VORBIS" else 0)


@pytest.mark.parametrize(("rate", "channels"), [(24000, 2), (16000, 1), (48000, 2)])
@pytest.mark.parametrize("mode", ["VARIABLE", "CONSTANT"])
def test_mp3_windows_match_where_the_bit_reservoir_reaches_far_back(tmp_path, rate, channels, mode):
    sf.write(tmp_path / "a.mp3", bursts(90000, channels), rate, bitrate_mode=mode, compression_level=0.95)
    assert_windows_match(tmp_path / "a.mp3", lambda _: range(79000, 86000, 500), ROUNDING)


@pytest.mark.parametrize("name", ["robin.ogg", "speech.ogg", "humpback.ogg", "common_voice.mp3", "bus.opus"])
def test_windows_of_real_recordings_equal_the_full_decode(shared_data, name):
    assert_windows_match(shared_data / "audio" / name, there_and_back, 1e-4 if name.endswith("opus") else ROUNDING)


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
    np.testing.assert_allclose(dataset[0][0], whole[start : start + round(duration * 44100)], 0, ROUNDING)
    np.testing.assert_allclose(read_recording(tmp_path / name, 44100), whole, 0, ROUNDING)


def test_an_mp3_longer_than_its_estimated_length_is_read_to_its_end(tmp_path):
    path = tmp_path / "a.mp3"
    sf.write(path, bursts(210000)[::-1] * np.geomspace(1, 0.1, 210000)[:, None], 44100)
    whole = sf.read(path, dtype="float32")[0]
    path.write_bytes(path.read_bytes()[417:])  # without the Xing frame, the codec's delay of 1,105 samples stays
    assert sf.info(path).frames < 150000
    np.testing.assert_allclose(read_recording(path, 44100)[1105:211105], whole, 0, ROUNDING)
    dataset = ClipDataset({"fn": ["a.mp3"] * 2, "pos": [4.25, 4.9]}, tmp_path, 44100, 0.5, standardize=False)
    np.testing.assert_allclose(dataset[0][0], whole[176400 - 1105 :][:22050], 0, ROUNDING)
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
    with pytest.raises(ValueError, match=r"a\.mp3 is truncated"):
        read_recording(tagged, 16000)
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
    resampled = read_recording(tmp_path / "a.wav", 16000, channel="mean", resampler="fft")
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
    ("first", "last"), [(0x7F000000, 0x7F00000F), (0x7FFF0000, 0x8000002F), (0xFFFF0000, 0xFFFFFFFF)]
)
def test_only_sizes_in_the_placeholder_ranges_excuse_missing_bytes(tmp_path, first, last):
    for size in (first, last):
        assert len(read_recording(patched_wav(tmp_path / "a.wav", 40, size), 8000)) == 100
    for size in {first - 1, last + 1} - {2**32}:
        with pytest.raises(ValueError, match="is truncated"):
            read_recording(patched_wav(tmp_path / "a.wav", 40, size), 8000)


def test_a_truncated_wav_is_noticed_behind_a_long_comment(tmp_path):
    path = tmp_path / "a.wav"
    with sf.SoundFile(path, "w", 8000, 1) as file:
        file.comment = "c" * 1901
        file.write(np.zeros(8000))
    assert len(read_recording(path, 8000)) == 8000
    os.truncate(path, 12_000)
    with pytest.raises(ValueError, match=r"a\.wav is truncated"):
        read_recording(path, 8000)


def test_an_mp3_may_fall_two_frames_short_of_its_header_and_no_more(tmp_path):
    def overstated_by(extra):
        path = tmp_path / f"{extra}.mp3"
        sf.write(path, bursts(20000), 44100)
        data = bytearray(path.read_bytes())
        count = data.index(b"Xing") + 8
        struct.pack_into(">I", data, count, struct.unpack_from(">I", data, count)[0] + extra)
        path.write_bytes(data)
        return path

    assert len(read_recording(overstated_by(2), 44100)) >= 20000
    with pytest.raises(ValueError, match=r"3\.mp3 is truncated"):
        read_recording(overstated_by(3), 44100)
