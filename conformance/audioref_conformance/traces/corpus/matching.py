"""Finds which made recording a wave comes from, and where in it, after whatever a dataset has done to it."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft

from audioref_conformance.traces.corpus.files import Corpus, Take
from audioref_conformance.traces.corpus.signals import DECIMATION, PILOT, TONES, baseband

FEWEST_SAMPLES = 512
_MOST_SAMPLES = 2**17
_TONE_SAMPLES = 2**14
_FIT_SAMPLES = 2**12
_MEASURED_SAMPLES = 2**14
# Against a code that the wave doesn't hold, the score at each lag is exponential with mean 1. A run tries fewer than
# 1e11 lags in all, so one passes by chance with a probability under 1e11 · exp(−40), which is 4e-7.
_PROOF = 40
# A wave that holds one recording has a coherence over 0.85, and an even mix of two has about 0.7.
_ALONE = 0.8


@dataclass(frozen=True)
class Match:
    """Where a wave comes from. All but ``others`` speak of the recording that is strongest in it.

    Attributes:
        others: Further recordings that are mixed in or joined on.
        start: The recording's sample on which the wave begins; negative if padding comes first.
        speed: Above 1 if the wave is higher and shorter than the recording.
        gain: The factor on the recording's samples, with its sign; None at another speed than 1.
        noise: A fingerprint of whatever was added to the recording; None if nothing was.
        snr: How far the recording lies above that, in dB.
    """

    recording: int
    others: tuple[int, ...]
    start: int
    speed: float
    gain: float | None = None
    noise: int | None = None
    snr: float | None = None

    def holds(self, recording: int) -> bool:
        return recording == self.recording or recording in self.others


class _Peak(NamedTuple):
    score: float
    coherence: float
    recording: int
    lag: int


def sounding(wave: np.ndarray) -> range:
    """The samples between the constant runs, such as padding, with which ``wave`` (n,) begins and ends."""
    changes = wave[1:] != wave[:-1]
    if not changes.any():
        return range(0)
    first, last = int(changes.argmax()), int(changes[::-1].argmax())
    return range(first + 1 if first else 0, len(wave) - last - 1 if last else len(wave))


def find(corpus: Corpus, wave: np.ndarray, named: int | None = None) -> Match | None:
    """The recording in float32 ``wave`` (n,), if one is proven to be there. ``named`` is sought even if faint."""
    span = sounding(wave)
    heard = wave[span.start : span.stop][:_MOST_SAMPLES]
    if len(heard) < FEWEST_SAMPLES or not np.isfinite(heard).all():
        return None
    heard = heard / abs(heard).max()
    audible = [recording for recording, take in enumerate(corpus.takes) if not take.silent]
    speed, tone = _read_tones(heard[:_TONE_SAMPLES])
    suggested = [recording for recording in audible if corpus.takes[recording].number % len(TONES) == tone]
    peaks = _proven(corpus, suggested, heard, speed)
    if not peaks:
        speed = 1.0
    if not peaks or peaks[0].coherence < _ALONE or named not in (None, peaks[0].recording):
        peaks = _proven(corpus, audible, heard, speed)
    if not peaks:
        return None
    best, others = peaks[0], tuple(peak.recording for peak in peaks[1:])
    if speed != 1:
        return Match(best.recording, others, best.lag - round(span.start * speed), speed)
    start, gain, noise, snr = _fit(corpus.takes[best.recording].signal.wave, wave[span.start : span.stop], best.lag)
    return Match(best.recording, others, start - span.start, speed, gain, noise, snr)


def _read_tones(wave: np.ndarray) -> tuple[float, int]:
    """The speed, and the index in ``TONES``, that the two strongest tones suggest."""
    size = 4 * _TONE_SAMPLES
    spectrum = abs(scipy.fft.rfft((wave - wave.mean()) * _hann(len(wave)), size))
    spectrum[: round(size * PILOT / 8)] = 0
    first = int(spectrum.argmax())
    spectrum[round(0.75 * first) : round(1.3 * first)] = 0
    low, high = sorted([first / size, int(spectrum.argmax()) / size])
    tone = int(abs(TONES * low - PILOT * high).argmin())
    speed = float(high / TONES[tone])
    return (speed if abs(speed - 1) > 0.003 and 1 / 8 < speed < 8 else 1.0), tone


@functools.lru_cache(maxsize=8)
def _hann(size: int) -> np.ndarray:
    return np.hanning(size).astype(np.float32)


def _proven(corpus: Corpus, recordings: list[int], wave: np.ndarray, speed: float) -> list[_Peak]:
    """Those of ``recordings`` whose code is in ``wave``, strongest first."""
    if speed != 1:
        # A short piece, in which an error in the speed doesn't add up.
        piece = wave[: round(_TONE_SAMPLES / 2 / speed)]
        wave = scipy.fft.irfft(scipy.fft.rfft(piece), round(len(piece) * speed))
    band = baseband(wave)
    magnitudes = abs(band)
    # Twice the energy, since the code is sampled twice as densely as it needs.
    variance, total = 2 * float(magnitudes @ magnitudes), float(magnitudes.sum())
    spectra: dict[int, np.ndarray] = {}
    peaks = []
    for recording in recordings:
        take = corpus.takes[recording]
        size = _round_up(len(take.signal.code) + len(band))
        if size not in spectra:
            spectra[size] = scipy.fft.fft(band, size).conj()
        correlation = abs(scipy.fft.ifft(_code_spectrum(take, size) * spectra[size]))
        lag = int(correlation.argmax())
        if (height := float(correlation[lag])) ** 2 > _PROOF * variance > 0:
            lag = lag if lag < len(take.signal.code) else lag - size
            # The mean magnitude of complex noise of power 1 is √π / 2.
            peaks.append(_Peak(height**2 / variance, height / total * np.pi**0.5 / 2, recording, lag * DECIMATION))
    return sorted(peaks, reverse=True)


def _round_up(size: int) -> int:
    """To one of four quick sizes in each octave, so that waves of many lengths share the codes' spectra."""
    step = 2 ** max(0, size.bit_length() - 3)
    return -(-size // step) * step


@functools.lru_cache(maxsize=128)
def _code_spectrum(take: Take, size: int) -> np.ndarray:
    return scipy.fft.fft(take.signal.code, size)


def _fit(original: np.ndarray, wave: np.ndarray, near: int) -> tuple[int, float | None, int | None, float | None]:
    """The start to the sample, the gain, and the fingerprint and the level of what is left over."""
    skipped = max(0, DECIMATION - near)
    piece = wave[skipped : min(skipped + _MEASURED_SAMPLES, len(original) - near - DECIMATION)].astype(np.float64)
    if len(piece) < FEWEST_SAMPLES:
        return near, None, None, None
    first = near + skipped - DECIMATION
    windows = np.lib.stride_tricks.sliding_window_view(original[first:], len(piece))[: 2 * DECIMATION + 1]
    best = int(abs(windows[:, :_FIT_SAMPLES] @ piece[:_FIT_SAMPLES]).argmax())
    gain = float(windows[best] @ piece / (windows[best] @ windows[best]))
    clean = gain * windows[best]
    rest = piece - clean
    if rest.std() < 1e-3 * piece.std():  # Rounding to 16 bits leaves about 1e-4.
        return first + best - skipped, gain, None, None
    # Where the highest frequencies peak: the recording has next to none, so an error in the gain doesn't matter.
    fingerprint = int(abs(np.diff(rest[DECIMATION:][:256], 8)).argmax())
    return first + best - skipped, gain, fingerprint, 20 * float(np.log10(clean.std() / rest.std()))
