"""Sees which recordings a loader reads, and finds their samples again in the batch."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from audioref_conformance.rehearsal.events import Heard
from audioref_conformance.rehearsal.patching import Function, after_import, around
from audioref_conformance.rehearsal.recorder.moments import observe, run
from audioref_conformance.rehearsal.recorder.operations import name_of, on_operation
from audioref_conformance.rehearsal.recorder.tensors import tensors_in, wave_rows

_SEARCHED_BATCHES, _MOST_READS, _LONGEST_READ = 24, 16, 2**21
_SNIPPET = 2048
# 16-bit rounding of a quiet passage stays above it, and a change of rate by 1% falls far below.
_VERBATIM = 0.9999


@dataclass
class _Read:
    """``samples`` has time as its first axis, and is None where they can't be seen."""

    path: str
    rate: int | None = None
    start: float = 0
    is_whole: bool = True
    samples: Any = None


class _Search:
    batches = 0


_reads: list[_Read] = []
_waves_of_features: list[Tensor] = []


def forget() -> None:
    _reads.clear()
    _waves_of_features.clear()


def _note(path: Any, rate: int | None = None, start: float = 0, is_whole: bool = True, samples: Any = None) -> None:
    path = path if isinstance(path, str | os.PathLike) else getattr(path, "name", None)
    if run.loading and isinstance(path, str | os.PathLike):
        path = os.path.realpath(path)
        if _reads and _reads[-1].path == path and samples is not None and _reads[-1].samples is None:
            _reads.pop()  # One library has called another.
        kept = samples if samples is None or len(samples) > _LONGEST_READ else np.array(samples)
        _reads.append(_Read(path, rate, start, is_whole, kept))


@after_import("soundfile")
def _watch_soundfile(soundfile: Any) -> None:
    """librosa reads through it too."""

    @around(soundfile.SoundFile, "read")
    def read(real: Function, file: Any, *args: Any, **kwargs: Any) -> Any:
        start = file.tell() if run.loading and file.seekable() else 0
        samples = real(file, *args, **kwargs)
        observe(_note, file.name, file.samplerate, start / file.samplerate, len(samples) >= file.frames, samples)
        return samples


@after_import("scipy.io.wavfile")
def _watch_scipy(wavfile: Any) -> None:
    @around(wavfile, "read")
    def read(real: Function, filename: Any, *args: Any, **kwargs: Any) -> Any:
        rate, samples = real(filename, *args, **kwargs)
        observe(_note, filename, rate, 0, True, samples)
        return rate, samples


@after_import("torchaudio")
def _watch_torchaudio(torchaudio: Any) -> None:
    @around(torchaudio, "load")
    def load(real: Function, uri: Any, frame_offset: int = 0, num_frames: int = -1, *args: Any, **kwargs: Any) -> Any:
        earlier = len(_reads)
        samples, rate = real(uri, frame_offset, num_frames, *args, **kwargs)
        del _reads[earlier:]  # It may decode the whole file with another library.
        observe(_note_tensor, uri, rate, frame_offset / rate, not frame_offset and num_frames < 0, samples)
        return samples, rate


@after_import("torchcodec.decoders")
def _watch_torchcodec(decoders: Any) -> None:
    @around(decoders.AudioDecoder, "__init__")
    def make(real: Function, decoder: Any, source: Any, *args: Any, **kwargs: Any) -> None:
        real(decoder, source, *args, **kwargs)
        decoder.rehearsed_source = source

    @around(decoders.AudioDecoder, "get_samples_played_in_range")
    def read(real: Function, decoder: Any, start_seconds: float = 0.0, stop_seconds: float | None = None) -> Any:
        got, is_whole = real(decoder, start_seconds, stop_seconds), not start_seconds and stop_seconds is None
        observe(_note_tensor, decoder.rehearsed_source, got.sample_rate, start_seconds, is_whole, got.data)
        return got


@after_import("av")
def _watch_av(av: Any) -> None:
    """Its frames come from C, so only the file is seen."""

    @around(av, "open")
    def open_file(real: Function, file: Any, *args: Any, **kwargs: Any) -> Any:
        container = real(file, *args, **kwargs)
        if run.loading:
            observe(_note, file, next((stream.rate for stream in container.streams.audio), None))
        return container


def _note_tensor(path: Any, rate: int, start: float, is_whole: bool, samples: Tensor) -> None:
    if run.loading:
        _note(path, rate, start, is_whole, (samples.T if samples.shape[-1] > len(samples) else samples).clone().numpy())


@on_operation(lambda operation: name_of(operation) == "reflection_pad1d")
def _note_wave_of_features(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    """An STFT begins so, which shows the wave of an item that holds only features."""
    if run.loading and len(_waves_of_features) < _MOST_READS:
        _waves_of_features.append(args[0].detach().clone())


def heard_in(batch: Any) -> tuple[Heard, ...]:
    _Search.batches += 1
    tensors = [*tensors_in(batch), *_waves_of_features] if _Search.batches <= _SEARCHED_BATCHES else []
    rows = [np.trim_zeros(row.double().numpy(), "b") for tensor in tensors for row in wave_rows(tensor)[:_MOST_READS]]
    # A batch that holds its items' rates leaves the resampling to the model.
    if {read.rate for read in _reads} <= set(_numbers_in(batch)) and len({read.rate for read in _reads}):
        rows = []
    heard = tuple(_heard(read, rows if place < _MOST_READS else []) for place, read in enumerate(_reads))
    forget()
    return heard


def _numbers_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Tensor):
        yield from value.flatten().tolist() if value.ndim <= 2 and value.numel() <= 1024 else ()
    elif isinstance(value, int | float):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _numbers_in(part)


def _heard(read: _Read, rows: list[np.ndarray]) -> Heard:
    if read.samples is None or not read.rate:
        return Heard(read.path, read.rate, None, None)
    stretch = None if read.is_whole else (read.start, read.start + len(read.samples) / read.rate)
    if not rows or len(read.samples) > _LONGEST_READ:
        return Heard(read.path, read.rate, stretch, None)
    channels = np.asarray(read.samples, np.float64).reshape(len(read.samples), -1)
    for wave in [channels[:, 0], *([channels.mean(1)] if channels.shape[1] > 1 else [])]:
        for row in rows:
            if places := _places_of(row, wave):
                first, last = max(places[0], 0), min(places[0] + len(row), len(wave))
                found = read.start + first / read.rate, read.start + last / read.rate
                # A steady tone fits in many places.
                return Heard(read.path, read.rate, found if places[-1] - places[0] < 64 else stretch, True)
    return Heard(read.path, read.rate, stretch, False)


def _places_of(row: np.ndarray, wave: np.ndarray) -> list[int]:
    """Where ``row`` begins in ``wave``, judged by the normalised correlation of its loudest snippet."""
    length = min(_SNIPPET, len(row), len(wave))
    if length < _SNIPPET // 8:
        return []
    offset = int(np.clip(np.abs(row[: len(wave)]).argmax() - length // 2, 0, min(len(row), len(wave)) - length))
    snippet, size = row[offset : offset + length], 1 << (len(wave) - 1).bit_length()
    products = np.fft.irfft(np.fft.rfft(wave, size) * np.fft.rfft(snippet, size).conj(), size)[: len(wave) - length + 1]
    sums = np.concatenate([[0], np.cumsum(wave**2)])
    # The floor keeps the FFT's rounding from matching a silent passage.
    energies = np.maximum(sums[length:] - sums[:-length], 1e-9 * sums[-1]) * (snippet @ snippet)
    return (np.flatnonzero((products > 0) & (products**2 > _VERBATIM**2 * energies)) - offset).tolist()
