"""The level of a clip."""

import numpy as np

from audioref_conformance.kinds.data.clip_reader.contract import KIND
from audioref_conformance.kinds.data.clip_reader.driver import (
    Clip,
    durations,
    inputs,
    noise,
    rates,
    read,
    read_sound,
    usable,
    written,
)
from audioref_conformance.kinds.data.clip_reader.survey import read_window, survey
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.recordings import Recording
from audioref_conformance.kinds.toolkit import expect

# The largest constant that common code adds to the variance before it divides (torch's layer norm).
_VARIANCE_FLOOR = 1e-5


@KIND.must(
    applies={"standardized": (True,)},
    **inputs(
        [{"file_rate": 48000, "sample_rate": 16000, "duration": 0.25}],
        file_rate=rates,
        sample_rate=rates,
        duration=durations,
    ),
)
def standardized(trial: ClipReaderTrial, file_rate: int, sample_rate: int, duration: float) -> None:
    """Each clip has mean 0 and deviation 1, as it is returned: after resampling, and by its own statistics.

    Otherwise its level follows the recorder's gain, offset and rate, and the model learns those.
    """
    file_rate = file_rate if trial.traits.resamples else sample_rate
    frames = round(3 * duration * file_rate)
    # Louder in the middle, so that the whole file's statistics don't fit the window; and with an offset.
    signal = noise(frames) * np.hanning(frames) + 0.25
    with written(trial, signal, file_rate) as path:
        clip = read_sound(trial, path, 1.5 * duration, duration, sample_rate)
    # Resampling keeps the share of white noise's power that lies in band.
    _expect_standard(clip, variance=signal[frames // 3 : -frames // 3].var() * min(1, sample_rate / file_rate))


@standardized.also(**inputs([{"decibels": -46, "sample_rate": 16000, "duration": 0.25}]))
def _standardized_when_quiet(trial: ClipReaderTrial, decibels: float, sample_rate: int, duration: float) -> None:
    """Field recordings lie this far below full scale, where a test for silence may mistake them for it."""
    signal = noise(round(3 * duration * sample_rate))
    signal *= 10 ** (decibels / 20) / signal.std()
    with written(trial, signal, sample_rate) as path:
        clip = read(trial, path, 1.5 * duration, duration, sample_rate)
    if clip is not None:
        _expect_standard(usable(clip), variance=signal.var())


@standardized.also()
def _standardized_in_recordings(trial: ClipReaderTrial) -> None:
    def check(trial: ClipReaderTrial, recording: Recording, center: float, duration: float) -> None:
        start, stop = (round((center + side * duration / 2) * recording.rate) for side in (-1, 1))
        # Readers differ in whether padding counts, and in what becomes of a window that is all but silent.
        if start < 0 or stop > len(recording.samples):
            return
        window = recording.samples[start:stop]
        variance = float(min(*window.var(axis=0), window.mean(axis=1).var()))
        clip = read_window(trial, recording.path, center, duration, recording.rate)
        if clip is not None and variance > _VARIANCE_FLOOR:
            _expect_standard(usable(clip), variance)

    survey(trial, check, at_file_rate=True)


def _expect_standard(clip: Clip, variance: float) -> None:
    # Dividing by n - 1, a floor under the variance, and the rounding of a sum in the clip's own dtype.
    tolerance = 1 / len(clip) + _VARIANCE_FLOOR / variance + clip.precision * np.log2(len(clip))
    mean, deviation = clip.samples.mean(), clip.samples.std()
    expect(
        abs(mean) <= tolerance and abs(deviation - 1) <= tolerance,
        f"the clip has mean {mean:.4g} and deviation {deviation:.4g} (if it is meant to, declare standardized=False)",
    )


@KIND.must(
    **inputs(
        [
            {"level": level, "file_rate": file_rate, "sample_rate": 16000, "duration": 0.25}
            for level in (0.0, 0.25)
            for file_rate in (16000, 44100)
        ]
    )
)
def finite_on_silence(trial: ClipReaderTrial, level: float, file_rate: int, sample_rate: int, duration: float) -> None:
    """A window of digital silence, or of one constant value, gives finite samples or is skipped.

    One NaN clip makes the loss NaN, and with it every weight.
    """
    file_rate = file_rate if trial.traits.resamples else sample_rate
    with written(trial, np.full(round(3 * duration * file_rate), level), file_rate) as path:
        _expect_finite(read(trial, path, 1.5 * duration, duration, sample_rate))


@finite_on_silence.also()
def _finite_in_recordings(trial: ClipReaderTrial) -> None:
    def check(trial: ClipReaderTrial, recording: Recording, center: float, duration: float) -> None:
        _expect_finite(read_window(trial, recording.path, center, duration, trial.traits.sample_rate or recording.rate))

    survey(trial, check)


def _expect_finite(clip: Clip | None) -> None:
    if clip is not None and len(clip) > 2:
        usable(clip)
