"""Clip reading beside torchcodec, Lhotse, librosa, the plain recipe and decoding alone.

Every contender gives channel 0 of a 2 s window as a standardised float32 tensor. The peers' windows go through soxr
too, so that only the plain recipe has another resampler.
"""

import functools
import pickle
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import numpy as np
import pytest
import scipy.signal
import soundfile as sf
import soxr
import torch
from torch import Tensor

from audioref import ClipDataset
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.shared import peer
from audioref_conformance import Subject

pytestmark = pytest.mark.kind("clip_reader")
# Gives the clip of a row; and what makes one from a file, the clips' centres in seconds, and their rate.
Read = Callable[[int], Any]
MakeReader = Callable[..., Read]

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
# Those that libsndfile neither writes nor reads: the suffix, and FFmpeg's encoder.
FFMPEG_FORMATS = {"M4A": ("m4a", "aac"), "WebM": ("webm", "libopus")}


def write_recording(
    path: Path,
    seconds: int,
    rate: int = RATE,
    channels: int = 2,
    container: str | None = None,
    encoding: str | None = None,
    offset: float = 0,
) -> Path:
    """Swelling red noise, which takes a codec about as many bits as a field recording does."""
    noise = np.random.default_rng(0).standard_normal((rate, channels))
    second = scipy.signal.lfilter([0.03], [1, -0.9], noise, axis=0) * (1.1 + np.sin(np.arange(rate) / 999))[:, None]
    second = ((second + offset) * 32767).astype(np.int16)
    with sf.SoundFile(path, "w", rate, channels, encoding, format=container) as file:
        for _ in range(seconds):
            file.write(second)
    return path


def transcode(source: Path, path: Path, encoder: str) -> Path:
    with av.open(source) as reader, av.open(path, "w") as writer:
        stream: Any = writer.add_stream(encoder, RATE)
        for frame in [*reader.decode(audio=0), None]:
            writer.mux(stream.encode(frame))
    return path


@functools.cache
def recording(folder: Path, name: str, seconds: int) -> Path:
    if name in FFMPEG_FORMATS:
        suffix, encoder = FFMPEG_FORMATS[name]
        return transcode(recording(folder, "WAV", seconds), Path(tempfile.mkdtemp(dir=folder), f"a.{suffix}"), encoder)
    suffix, container, encoding, _ = FORMATS[name]
    path = Path(tempfile.mkdtemp(dir=folder), f"a.{suffix}")
    return write_recording(path, seconds, RATE, 2, container, encoding)


def centres(seconds: int, count: int) -> list[float]:
    """Whole milliseconds, clear of the file's last Ogg page, where the peers return the wrong samples."""
    return np.random.default_rng(0).uniform(1, seconds - 3, count).round(3).tolist()


def standardized(samples: np.ndarray) -> Tensor:
    return torch.from_numpy((samples - samples.mean()) / samples.std()).float()


def with_audioref(path: Path, positions: list[float], rate: int, resampler: str = "soxr") -> Read:
    table = {"fn": [path.name] * len(positions), "pos": positions}
    dataset = ClipDataset(table, path.parent, rate, DURATION, resampler=resampler)
    return lambda row: dataset[row][0]


def with_torchcodec(path: Path, positions: list[float], rate: int) -> Read:
    decoder = peer("torchcodec.decoders").AudioDecoder(path)

    def read(row: int) -> Any:
        start = positions[row] - DURATION / 2
        samples = decoder.get_samples_played_in_range(start, start + DURATION).data[0].numpy()
        return standardized(samples if rate == RATE else soxr.resample(samples, RATE, rate))

    return read


def with_lhotse(path: Path, positions: list[float], rate: int) -> Read:
    source = peer("lhotse").Recording.from_file(path)

    def read(row: int) -> Any:
        samples = source.load_audio(0, positions[row] - DURATION / 2, DURATION)[0]
        return standardized(samples if rate == RATE else soxr.resample(samples, RATE, rate))

    return read


def with_librosa(path: Path, positions: list[float], rate: int) -> Read:
    librosa = peer("librosa")

    def read(row: int) -> Any:
        channels, _ = librosa.load(path, sr=None, mono=False, offset=positions[row] - DURATION / 2, duration=DURATION)
        return standardized(
            channels[0] if rate == RATE else librosa.resample(channels[0], orig_sr=RATE, target_sr=rate)
        )

    return read


def with_plain_recipe(path: Path, positions: list[float], rate: int) -> Read:
    table = peer("pandas").DataFrame({"fn": str(path), "pos": positions})

    def read(index: int) -> Any:
        row = table.iloc[index]
        info = sf.info(row.fn)
        start = int(np.clip(row.pos - DURATION / 2, 0, info.duration - DURATION) * info.samplerate)
        samples = sf.read(row.fn, int(DURATION * info.samplerate), start, always_2d=True)[0][:, 0]
        return standardized(samples if rate == RATE else scipy.signal.resample(samples, int(DURATION * rate)))

    return read


def with_decoding_alone(path: Path, positions: list[float], rate: int) -> Read:
    file = sf.SoundFile(path)
    dtype = "int16" if file.subtype == "PCM_16" else "float32"

    def read(row: int) -> Any:
        file.seek(int((positions[row] - DURATION / 2) * RATE))
        return file.read(int(DURATION * RATE), dtype)

    return read


CONTENDERS: dict[str, tuple[str, MakeReader]] = {
    "audioref": ("reference", with_audioref),
    "torchcodec": ("peer", with_torchcodec),
    "Lhotse": ("peer", with_lhotse),
    "librosa": ("peer", with_librosa),
    "plain recipe": ("peer", with_plain_recipe),
    "decoding alone": ("limit", with_decoding_alone),
}


def time_clips(measure: Measure, read: Read, count: int, **row: Any) -> int:
    """Returns the length of the last clip."""

    def read_all() -> int:
        # Clips aren't kept: a list of them would add the page faults of a growing heap to every contender.
        return [len(read(index)) for index in range(count)][-1]

    length = measure(read_all, **row)
    measure.rate("clips per second", count)
    return length


def time_format(
    measure: Measure, name: str, rate: int, contender: str, role: str, make: MakeReader, resampler: str = "soxr"
) -> None:
    seconds, count = (30, FORMATS[name][3] if name in FORMATS else 8) if measure.timed else (5, 1)
    read = make(recording(measure.settings.scratch, name, seconds), centres(seconds, count), rate)
    group = "clips: 2 s of 48 kHz stereo" + (", not resampled" if rate == RATE else f", to 16 kHz with {resampler}")
    length = time_clips(
        measure, read, count, group=group, case=f"{name}, {count} clips", contender=contender, role=role
    )
    assert length == DURATION * (RATE if role == "limit" else rate)


@pytest.mark.beside_subjects
@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("rate", [RATE, 16_000])
@pytest.mark.parametrize("name", FORMATS)
def test_format(measure: Measure, name: str, rate: int, contender: str) -> None:
    time_format(measure, name, rate, contender, *CONTENDERS[contender])


@pytest.mark.parametrize("contender", ["audioref", "torchcodec"])
@pytest.mark.parametrize("name", FFMPEG_FORMATS)
def test_ffmpeg_format(measure: Measure, name: str, contender: str) -> None:
    time_format(measure, name, RATE, contender, *CONTENDERS[contender])


@pytest.mark.parametrize("contender", ["audioref", "plain recipe"])
def test_fft_resampling(measure: Measure, contender: str) -> None:
    role, make = CONTENDERS[contender]
    make = functools.partial(make, resampler="fft") if role == "reference" else make
    time_format(measure, "WAV", 16_000, contender, role, make, "the FFT")


@pytest.mark.parametrize("contender", ["audioref", "plain recipe"])
def test_constant_offset(measure: Measure, contender: str) -> None:
    """A hydrophone's offset is often larger than its signal, which standardising in float32 must allow for."""
    role, make = CONTENDERS[contender]
    seconds, count = (30, 32) if measure.timed else (5, 1)
    read = make(
        write_recording(measure.settings.scratch / f"{contender}.wav", seconds, offset=0.3),
        centres(seconds, count),
        RATE,
    )
    row: dict[str, Any] = {
        "group": "clips: 2 s of 48 kHz stereo, not resampled",
        "case": f"WAV with an offset, {count} clips",
    }
    assert time_clips(measure, read, count, contender=contender, role=role, **row) == DURATION * RATE


@pytest.mark.parametrize("rate", [RATE, 16_000])
@pytest.mark.parametrize("name", FORMATS)
def test_format_with_subject(measure: Measure, name: str, rate: int, subject: Subject) -> None:
    traits = subject.traits
    fixed = traits["sample_rate"] not in (None, rate) or traits["duration"] not in (None, DURATION)
    if fixed or FORMATS[name][0] not in traits["formats"] or (rate != RATE and not traits["resamples"]):
        pytest.skip("the formats and rates that its traits rule out")

    def make(path: Path, positions: list[float], rate: int) -> Read:
        return lambda row: subject(str(path), positions[row], DURATION, rate)

    time_format(measure, name, rate, subject.name, "subject", make)


def time_growth(measure: Measure, read: Read, count: int, **row: Any) -> None:
    assert time_clips(measure, read, count, contender="audioref", role="reference", **row) == DURATION * 16_000
    tracemalloc.start()
    read(count - 1)
    measure.figures["peak memory for a clip (KiB)"] = tracemalloc.get_traced_memory()[1] / 1024
    tracemalloc.stop()


@pytest.mark.parametrize("minutes", [1, 60])
@pytest.mark.parametrize("name", ["WAV", "FLAC"])
def test_file_length(measure: Measure, name: str, minutes: int) -> None:
    seconds = 60 * minutes if measure.timed else 5
    path = write_recording(measure.settings.scratch / f"{minutes}.{FORMATS[name][0]}", seconds, 16_000, 1)
    read = with_audioref(path, centres(seconds, 64), 16_000)
    began = time.perf_counter()
    read(0)
    measure.figures["the first clip (s)"] = time.perf_counter() - began
    group = f"clips: 64 from one 16 kHz mono {name} file, by its length"
    time_growth(measure, read, 64, group=group, case=f"{minutes} min", size=minutes, size_label="minutes")


@pytest.mark.parametrize("rows", [660, 660_000])
def test_table_length(measure: Measure, rows: int) -> None:
    path, written = recording(measure.settings.scratch, "WAV", 5), rows if measure.timed else 660
    lines = (f"{path.name},{1 + row % 3000 / 1000},{'' if row % 20 else 'call'}\n" for row in range(written))
    table = measure.settings.scratch / f"{rows}.csv"
    table.write_text("fn,pos,label\n" + "".join(lines))
    began = time.perf_counter()
    dataset = ClipDataset(table, path.parent, 16_000, DURATION, True, resampler="soxr")
    measure.figures["reading the table (s)"] = time.perf_counter() - began
    measure.figures["dataset size (KiB)"] = len(pickle.dumps(dataset)) / 1024
    chosen = np.random.default_rng(0).integers(written, size=32).tolist()
    row: dict[str, Any] = {"case": f"{rows:,} rows", "size": rows, "size_label": "rows"}
    time_growth(measure, lambda i: dataset[chosen[i]][0], 32, group="clips: 32 by the table's length", **row)
