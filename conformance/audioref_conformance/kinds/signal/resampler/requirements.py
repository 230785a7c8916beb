"""What a resampler must do."""

import math
import time
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st

from audioref_conformance.kinds.signal.resampler.contract import KIND
from audioref_conformance.kinds.signal.resampler.driver import as_wave, call, resampled
from audioref_conformance.kinds.signal.resampler.traits import ResamplerTrial
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, expect, expect_close

_COMMON_RATES = (16_000, 8_000, 11_025, 22_050, 24_000, 32_000, 44_100, 48_000)
_PAIRS = [(48_000, 16_000), (44_100, 16_000), (16_000, 24_000), (22_050, 24_000), (8_000, 44_100), (48_000, 44_100)]
_RATES: dict[str, Any] = {
    "given": {"source_rate": st.sampled_from(_COMMON_RATES), "target_rate": st.sampled_from(_COMMON_RATES)},
    "pinned": [{"source_rate": source, "target_rate": target} for source, target in _PAIRS],
    "cost": 5,
}
# A whole number of samples at every common rate, so that no method has a length to round.
_SECONDS = Fraction(8, 25)
_AMPLITUDE = 0.5
# Sinc filters of the usual lengths reach 50 dB or more; interpolation without a filter stays under 20.
_REJECTION_DB = 30


def _times(rate: int, count: int | None = None) -> np.ndarray:
    return np.arange(int(_SECONDS * rate) if count is None else count) / rate


def _tone(frequency: float, rate: int) -> np.ndarray:
    return _AMPLITUDE * np.sin(2 * np.pi * frequency * _times(rate))


def _spectrum(wave: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in Hz, and a tone's amplitude at each. The edges, which methods treat as they like, are left out."""
    expect(len(wave) >= 64, f"the result has only {len(wave)} samples")
    middle = wave[len(wave) // 8 : -(len(wave) // 8)]
    window, size = np.hanning(len(middle)), 8 * 2 ** len(middle).bit_length()
    return np.fft.rfftfreq(size, 1 / rate), 2 * abs(np.fft.rfft(middle * window, size)) / window.sum()


def _decibels(amplitude: Any) -> Any:
    return 20 * np.log10(amplitude / _AMPLITUDE + 1e-12)


def _spectrum_chart(frequencies: np.ndarray, amplitudes: np.ndarray) -> Chart:
    """The highest of each stretch of bins, so that no peak is lost in the thinning."""
    starts = np.arange(0, len(amplitudes), math.ceil(len(amplitudes) / 300))
    series = {"result": (frequencies[starts], _decibels(np.maximum.reduceat(amplitudes, starts)).clip(-100))}
    return Chart("Spectrum", series, x_label="Hz", y_label="dB against the tone")


# Multiples of 100, since a polyphase filter grows with the terms of the reduced ratio.
_ANY_RATE = st.sampled_from(_COMMON_RATES) | st.integers(40, 480).map(lambda hundreds: 100 * hundreds)


@KIND.must(
    given={"source_rate": _ANY_RATE, "target_rate": _ANY_RATE, "samples": st.integers(256, 5000)},
    pinned=[
        # samples · (target_rate / source_rate) falls just under a whole number in floating point, and just over.
        {"source_rate": 44_100, "target_rate": 48_000, "samples": 44_100},
        {"source_rate": 22_050, "target_rate": 16_000, "samples": 66_150},
        {"source_rate": 9_800, "target_rate": 6_400, "samples": 9_800},
        {"source_rate": 44_100, "target_rate": 16_000, "samples": 1_001},
    ],
    cost=2,
)
def length(trial: ResamplerTrial, source_rate: int, target_rate: int, samples: int) -> None:
    """The result has n · target_rate / source_rate samples if that is whole, and otherwise that rounded either way.

    Clips of one duration come out a sample apart, so stacking them raises, or a last frame is lost.
    """
    got = len(resampled(trial, _AMPLITUDE * np.sin(np.arange(samples) / 10), source_rate, target_rate))
    exact = Fraction(samples * target_rate, source_rate)
    expected = f"{exact}" if exact.denominator == 1 else f"{math.floor(exact)} or {math.ceil(exact)}"
    expect(abs(got - exact) < 1, f"the result has {got} samples, expected {expected}")


@length.also(pinned=[{"source_rate": 12_499, "target_rate": 15_001, "samples": 12_499}])
def _length_at_coprime_rates(trial: ResamplerTrial, source_rate: int, target_rate: int, samples: int) -> None:
    # A bank of source_rate · target_rate taps, as torchaudio's, takes gigabytes here. A tenth of each rate shows that.
    began = time.process_time()
    resampled(trial, np.zeros(1249), 1249, 1501)
    if time.process_time() - began > 0.01:
        trial.remark(f"{source_rate} to {target_rate} Hz was left out: rates with no common factor cost it too much")
        raise NotApplicable("rates with no common factor cost it too much")
    length.parts[0].body(trial, source_rate, target_rate, samples)


@KIND.must(**_RATES)
def keeps_pitch(trial: ResamplerTrial, source_rate: int, target_rate: int) -> None:
    """A tone keeps its frequency, to within 0.1%.

    Audio is trained on too high and fast, or too low and slow.
    """
    frequency = 0.15 * min(source_rate, target_rate)
    result = resampled(trial, _tone(frequency, source_rate), source_rate, target_rate)
    frequencies, amplitudes = _spectrum(result, target_rate)
    got = frequencies[amplitudes.argmax()]
    # The bins are under 0.05% of the tone apart.
    found = f"a tone of {frequency:g} Hz comes out at {got:.0f} Hz"
    expect(abs(got / frequency - 1) <= 1e-3, found, _spectrum_chart(frequencies, amplitudes))


@KIND.must(**_RATES)
def keeps_level(trial: ResamplerTrial, source_rate: int, target_rate: int) -> None:
    """A tone well inside both bands keeps its amplitude, to within 0.25 dB.

    Files are louder or quieter according to the rate at which they were stored, and may clip.
    """
    # So low that even linear interpolation loses only 0.07 dB.
    frequency = 0.05 * min(source_rate, target_rate)
    result = resampled(trial, _tone(frequency, source_rate), source_rate, target_rate)
    change = _decibels(_spectrum(result, target_rate)[1].max())
    expect(abs(change) <= 0.25, f"a tone of {frequency:g} Hz changes by {change:+.2f} dB")


@KIND.must(**_RATES)
def aligned(trial: ResamplerTrial, source_rate: int, target_rate: int) -> None:
    """A sound stays at its time, early or late in the wave, to within half a sample at the lower rate.

    Audio shifts against its labels, and against a target that didn't pass through the resampler.
    """
    lower = min(source_rate, target_rate)
    for moment in (0.05, 0.27):

        def pulse(times: np.ndarray, moment: float = moment) -> np.ndarray:
            return _AMPLITUDE * np.exp(-(((times - moment) * lower / 8) ** 2))

        result = resampled(trial, pulse(_times(source_rate)), source_rate, target_rate)
        times, energy = _times(target_rate, len(result)), result**2
        expect(energy.sum() > 0, f"a pulse at {moment} s comes out as silence or NaN")
        delay = times @ energy / energy.sum() - moment
        shown = abs(times - moment - delay / 2) < abs(delay) / 2 + 24 / lower
        series = {"expected": (times[shown], pulse(times[shown])), "got": (times[shown], result[shown])}
        # Methods that put samples in the middle of their cells shift by up to half of one.
        expect(
            abs(delay) * lower <= 0.51,
            f"a pulse at {moment} s comes {abs(delay) * target_rate:.1f} samples {'late' if delay > 0 else 'early'}",
            Chart("The pulse", series, x_label="s"),
        )


@KIND.must(
    pinned=[
        {"source_rate": source, "target_rate": target}
        for source, target in [(48_000, 16_000), (44_100, 16_000), (44_100, 22_050), (48_000, 24_000), (16_000, 8_000)]
    ]
)
def no_aliasing(trial: ResamplerTrial, source_rate: int, target_rate: int) -> None:
    """A tone at 1.4 or 1.8 times the new Nyquist frequency comes out at least 30 dB down.

    High sounds fold down into the band as tones and noise that were never there.
    """
    for frequency in (0.7 * target_rate, 0.9 * target_rate):
        result = resampled(trial, _tone(frequency, source_rate), source_rate, target_rate)
        _expect_quiet(frequency, *_spectrum(result, target_rate))


@KIND.should(pinned=[{"source_rate": 8_000, "target_rate": 16_000}, {"source_rate": 16_000, "target_rate": 44_100}])
def no_images(trial: ResamplerTrial, source_rate: int, target_rate: int) -> None:
    """Above the old Nyquist frequency, what upsampling makes of a tone at half of that is at least 30 dB down.

    The empty band fills with mirror images, from which a model can read what it should have to predict.
    """
    frequency = source_rate / 4
    result = resampled(trial, _tone(frequency, source_rate), source_rate, target_rate)
    frequencies, amplitudes = _spectrum(result, target_rate)
    # A tone that has moved is for keeps_pitch.
    is_image = (frequencies > source_rate / 2) & (abs(frequencies - frequencies[amplitudes.argmax()]) > 100)
    _expect_quiet(frequency, frequencies, np.where(is_image, amplitudes, 0))


def _expect_quiet(frequency: float, frequencies: np.ndarray, amplitudes: np.ndarray) -> None:
    level, place = _decibels(amplitudes.max()), frequencies[amplitudes.argmax()]
    found = f"a tone of {frequency:g} Hz gives one of {place:.0f} Hz, at {level:.1f} dB"
    expect(level <= -_REJECTION_DB, found, _spectrum_chart(frequencies, amplitudes))


@KIND.must(pinned=[{"rate": 16_000}, {"rate": 22_050}])
def same_rate(trial: ResamplerTrial, rate: int) -> None:
    """With equal rates the wave stays as it is, but for its edges and the top of the band.

    Files that needed no resampling are filtered or shifted.
    """
    wave = (_tone(0.02 * rate, rate) + _tone(0.35 * rate, rate)) / 2
    result = resampled(trial, wave, rate, rate)
    expect(len(result) == len(wave), f"{len(wave)} samples become {len(result)}")
    # The ripple of a low-pass filter that runs all the same.
    expect_close(result[256:-256], wave[256:-256], "from sample 256 on, the result", tolerance=0.02 * _AMPLITUDE)


# Among them are two with each rate in common, two with one ratio, and one pair twice.
_CALLS = [
    (32_000, 16_000, 3200),
    (8_000, 16_000, 800),
    (8_000, 24_000, 1600),
    (48_000, 24_000, 2400),
    (44_100, 16_000, 4410),
    (44_100, 16_000, 1323),
]


@KIND.must()
def call_order(trial: ResamplerTrial) -> None:
    """A result doesn't depend on the calls before it, nor change with those after it.

    A filter that was built for the first file's rate is used for all, or one file's tail leaks into the next.
    """
    # Two new processes, since this one's first call may already have decided what the subject keeps.
    forwards, backwards = trial.on_ranks(_call_in_turn, 2)
    for (source_rate, target_rate, samples), one, other in zip(_CALLS, forwards, backwards, strict=True):
        trial.begin(f"{samples} samples from {source_rate} to {target_rate} Hz, among {len(_CALLS)} calls")
        # Room for dither in 16 bits.
        expect_close(other, one, "with the calls in reverse order, the result", tolerance=2e-4)


def _call_in_turn(trial: ResamplerTrial) -> list[np.ndarray]:
    results = {}
    for source_rate, target_rate, samples in reversed(_CALLS) if trial.rank else _CALLS:
        wave = _AMPLITUDE * np.cos(np.arange(samples) / 7 + samples)
        results[source_rate, target_rate, samples] = call(trial, wave, source_rate, target_rate)
    return [as_wave(results[each]) for each in _CALLS]
