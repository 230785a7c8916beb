"""Resampling, beside soxr itself and torchaudio. A shorter filter is quicker, so each row says how good its own is."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import soxr
import torch
from torch import Tensor

import audioref
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.shared import peer, role_of
from audioref_benchmarks.suite.signals import speech
from audioref_conformance import Subject

pytestmark = pytest.mark.kind("resampler")
Resample = Callable[[Tensor], Any]

SECONDS = 4
# By Kaiser's formulas, the shortest filter that is like soxr's: flat to 91.3% of the Nyquist frequency, and 120 dB
# down from 100%.
LIKE_SOXR = {"resampling_method": "sinc_interp_kaiser", "beta": 12.3, "rolloff": 0.9565, "lowpass_filter_width": 86}
# From the two rates, a function of the wave. torchaudio's builds its filter once.
RESAMPLERS: dict[str, Callable[[int, int], Resample]] = {
    "audioref": lambda source, target: lambda wave: audioref.resample(wave, source, target),
    "audioref, FFT": lambda source, target: lambda wave: audioref.resample(wave, source, target, "fft"),
    "soxr": lambda source, target: lambda wave: soxr.resample(wave.numpy(), source, target),
    "torchaudio": lambda source, target: peer("torchaudio.transforms").Resample(source, target),
    "torchaudio, equal quality": lambda *rates: peer("torchaudio.transforms").Resample(*rates, **LIKE_SOXR),
}
RATES = pytest.mark.parametrize(("source", "target"), [(48_000, 16_000), (44_100, 24_000)])


def gain_db(resample: Resample, source: int, frequency: float) -> float:
    """What becomes of a tone's level, away from the ends."""
    tone = np.sqrt(2) * np.sin(2 * np.pi * frequency * np.arange(source) / source)
    result = np.asarray(resample(torch.from_numpy(tone).float()), np.float64)
    return float(10 * np.log10(np.mean(result[len(result) // 4 : -len(result) // 4] ** 2) + 1e-30))


def time_resampling(measure: Measure, resample: Resample, source: int, target: int, **row: Any) -> None:
    wave = speech(1, SECONDS * source, source)[0]
    case = f"{SECONDS} s from {source:,} to {target:,} Hz"
    result = measure(lambda: resample(wave), group="resampling", case=case, **row)
    assert len(result) == pytest.approx(SECONDS * target, rel=0.01), f"it gave {len(result)} samples"
    measure.rate("audio seconds per second", SECONDS)
    nyquist = target // 2
    measure.figures["loss at 90% of Nyquist (dB)"] = round(abs(gain_db(resample, source, 0.9 * nyquist)), 2)
    aliases = (gain_db(resample, source, share * nyquist) for share in (1.01, 1.1, 1.5))
    measure.figures["least alias rejection (dB)"] = round(-max(aliases))


@pytest.mark.beside_subjects
@pytest.mark.parametrize("contender", RESAMPLERS)
@RATES
def test_resampling(measure: Measure, source: int, target: int, contender: str) -> None:
    resample = RESAMPLERS[contender](source, target)
    time_resampling(measure, resample, source, target, contender=contender, role=role_of(contender))


@RATES
def test_resampling_of_subject(measure: Measure, source: int, target: int, subject: Subject) -> None:
    def resample(wave: Tensor) -> Any:
        return subject(wave, source, target)

    time_resampling(measure, resample, source, target, contender=subject.name, role="subject")
