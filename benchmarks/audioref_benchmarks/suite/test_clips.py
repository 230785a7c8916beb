"""Clip reading beside torchcodec, Lhotse, librosa, the plain recipe and decoding alone.

Every contender gives channel 0 of a 2 s window as a standardised float32 tensor. The peers' windows go through soxr
too, so that only the plain recipe has another resampler.
"""

import functools
import pickle
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile as sf
import soxr
import torch

from audioref import ClipDataset

RATE = 48_000
DURATION = 2.0
# The suffix, libsndfile's container and encoding, and the clips in one timed round.
FORMATS = {
    "WAV": ("wav", "WAV", "PCM_16", 32),
    "FLAC": ("flac", "FLAC", "PCM_16", 8),
    "Ogg Vorbis": ("ogg", "OGG", "VORBIS", 8),
    "MP3": ("mp3", "MP3", "MPEG_LAYER_III", 8),
    "Opus": ("opus", "OGG", "OPUS", 3),
}


def write_recording(path, seconds, rate=RATE, channels=2, container=None, encoding=None, offset=0):
    """Swelling red noise, which takes a codec about as many bits as a field recording does."""
    noise = np.random.default_rng(0).standard_normal((rate, channels))
    second = scipy.signal.lfilter([0.03], [1, -0.9], noise, axis=0) * (1.1 + np.sin(np.arange(rate) / 999))[:, None]
    second = ((second + offset) * 32767).astype(np.int16)
    with sf.SoundFile(path, "w", rate, channels, encoding, format=container) as file:
        for _ in range(seconds):
            file.write(second)
    return path


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    @functools.cache
    def make(name, seconds):
        suffix, container, encoding, _ = FORMATS[name]
        return write_recording(tmp_path_factory.mktemp("clips") / f"a.{suffix}", seconds, RATE, 2, container, encoding)

    return make


@pytest.fixture(scope="session")
def scratch():
    """For large files, which pytest's own folders would keep after the run."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def centres(seconds, count):
    """Whole milliseconds, clear of the file's last Ogg page, where the peers return the wrong samples."""
    return np.random.default_rng(0).uniform(1, seconds - 3, count).round(3).tolist()


def standardized(samples):
    return torch.from_numpy((samples - samples.mean()) / samples.std()).float()


def with_audioref(path, positions, rate, resampler="soxr"):
    table = {"fn": [path.name] * len(positions), "pos": positions}
    dataset = ClipDataset(table, path.parent, rate, DURATION, resampler=resampler)
    return lambda row: dataset[row][0]


def with_torchcodec(path, positions, rate):
    try:
        from torchcodec.decoders import AudioDecoder

        decoder = AudioDecoder(path)
    except (ImportError, RuntimeError) as error:  # RuntimeError: it needs the system's FFmpeg libraries
        pytest.skip(f"torchcodec doesn't load: {str(error)[:80]}")

    def read(row):
        start = positions[row] - DURATION / 2
        samples = decoder.get_samples_played_in_range(start, start + DURATION).data[0].numpy()
        return standardized(samples if rate == RATE else soxr.resample(samples, RATE, rate))

    return read


def with_lhotse(path, positions, rate):
    source = pytest.importorskip("lhotse").Recording.from_file(path)

    def read(row):
        samples = source.load_audio(0, positions[row] - DURATION / 2, DURATION)[0]
        return standardized(samples if rate == RATE else soxr.resample(samples, RATE, rate))

    return read


def with_librosa(path, positions, rate):
    librosa = pytest.importorskip("librosa")

    def read(row):
        channels, _ = librosa.load(path, sr=None, mono=False, offset=positions[row] - DURATION / 2, duration=DURATION)
        return standardized(
            channels[0] if rate == RATE else librosa.resample(channels[0], orig_sr=RATE, target_sr=rate)
        )

    return read


def with_plain_recipe(path, positions, rate):
    table = pytest.importorskip("pandas").DataFrame({"fn": str(path), "pos": positions})

    def read(index):
        row = table.iloc[index]
        info = sf.info(row.fn)
        start = int(np.clip(row.pos - DURATION / 2, 0, info.duration - DURATION) * info.samplerate)
        samples = sf.read(row.fn, int(DURATION * info.samplerate), start, always_2d=True)[0][:, 0]
        return standardized(samples if rate == RATE else scipy.signal.resample(samples, int(DURATION * rate)))

    return read


def with_decoding_alone(path, positions, rate):
    file = sf.SoundFile(path)
    dtype = "int16" if file.subtype == "PCM_16" else "float32"

    def read(row):
        file.seek(int((positions[row] - DURATION / 2) * RATE))
        return file.read(int(DURATION * RATE), dtype)

    return read


CONTENDERS = {
    "audioref": ("reference", with_audioref),
    "torchcodec": ("peer", with_torchcodec),
    "Lhotse": ("peer", with_lhotse),
    "librosa": ("peer", with_librosa),
    "plain recipe": ("peer", with_plain_recipe),
    "decoding alone": ("limit", with_decoding_alone),
}


def time_clips(measure, read, count, **row):
    """Returns the length of the last clip."""

    def read_all():
        # Clips aren't kept: a list of them would add the page faults of a growing heap to every contender.
        return [len(read(index)) for index in range(count)][-1]

    length = measure(read_all, **row)
    measure.rate("clips per second", count)
    return length


def time_format(measure, recording, name, rate, contender, role, make, resampler="soxr"):
    seconds, count = (30, FORMATS[name][3]) if measure.timed else (5, 1)
    read = make(recording(name, seconds), centres(seconds, count), rate)
    group = "clips: 2 s of 48 kHz stereo" + (", not resampled" if rate == RATE else f", to 16 kHz with {resampler}")
    length = time_clips(
        measure, read, count, group=group, case=f"{name}, {count} clips", contender=contender, role=role
    )
    assert length == DURATION * (RATE if role == "limit" else rate)


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("rate", [RATE, 16_000])
@pytest.mark.parametrize("name", FORMATS)
def test_format(measure, recording, name, rate, contender):
    time_format(measure, recording, name, rate, contender, *CONTENDERS[contender])


@pytest.mark.parametrize("contender", ["audioref", "plain recipe"])
def test_fft_resampling(measure, recording, contender):
    role, make = CONTENDERS[contender]
    make = functools.partial(make, resampler="fft") if role == "reference" else make
    time_format(measure, recording, "WAV", 16_000, contender, role, make, "the FFT")


@pytest.mark.parametrize("contender", ["audioref", "plain recipe"])
def test_constant_offset(measure, tmp_path, contender):
    """A hydrophone's offset is often larger than its signal, which standardising in float32 must allow for."""
    role, make = CONTENDERS[contender]
    seconds, count = (30, 32) if measure.timed else (5, 1)
    read = make(write_recording(tmp_path / "a.wav", seconds, offset=0.3), centres(seconds, count), RATE)
    row = {"group": "clips: 2 s of 48 kHz stereo, not resampled", "case": f"WAV with an offset, {count} clips"}
    assert time_clips(measure, read, count, contender=contender, role=role, **row) == DURATION * RATE


@pytest.mark.subjects("clip_reader")
@pytest.mark.parametrize("rate", [RATE, 16_000])
@pytest.mark.parametrize("name", ["WAV", "FLAC", "Ogg Vorbis", "MP3"])
def test_format_with_subject(measure, recording, name, rate, subject):
    traits = subject.traits
    fixed = traits["sample_rate"] not in (None, rate) or traits["duration"] not in (None, DURATION)
    if fixed or FORMATS[name][0] not in traits["formats"] or (rate != RATE and not traits["resamples"]):
        pytest.skip("the subject's traits rule this case out")

    def make(path, positions, rate):
        return lambda row: subject(str(path), positions[row], DURATION, rate)

    time_format(measure, recording, name, rate, subject.name, "subject", make)


def time_growth(measure, read, count, **row):
    assert time_clips(measure, read, count, contender="audioref", role="reference", **row) == DURATION * 16_000
    tracemalloc.start()
    read(count - 1)
    measure.figures["peak memory for a clip (KiB)"] = tracemalloc.get_traced_memory()[1] / 1024
    tracemalloc.stop()


@pytest.mark.parametrize("minutes", [1, 60])
@pytest.mark.parametrize("name", ["WAV", "FLAC"])
def test_file_length(measure, scratch, name, minutes):
    seconds = 60 * minutes if measure.timed else 5
    path = write_recording(scratch / f"{minutes}.{FORMATS[name][0]}", seconds, 16_000, 1)
    read = with_audioref(path, centres(seconds, 64), 16_000)
    group = f"clips: 64 from one 16 kHz mono {name} file, by its length"
    time_growth(measure, read, 64, group=group, case=f"{minutes} min", size=minutes, size_label="minutes")


@pytest.mark.parametrize("rows", [660, 660_000])
def test_table_length(measure, recording, tmp_path, rows):
    path, written = recording("WAV", 5), rows if measure.timed else 660
    lines = (f"{path.name},{1 + row % 3000 / 1000},{'' if row % 20 else 'call'}\n" for row in range(written))
    (tmp_path / "clips.csv").write_text("fn,pos,label\n" + "".join(lines))
    began = time.perf_counter()
    dataset = ClipDataset(tmp_path / "clips.csv", path.parent, 16_000, DURATION, True, resampler="soxr")
    measure.figures["reading the table (s)"] = time.perf_counter() - began
    measure.figures["dataset size (KiB)"] = len(pickle.dumps(dataset)) / 1024
    chosen = np.random.default_rng(0).integers(written, size=32).tolist()
    row = {"case": f"{rows:,} rows", "size": rows, "size_label": "rows"}
    time_growth(measure, lambda i: dataset[chosen[i]][0], 32, group="clips: 32 by the table's length", **row)
