"""Where in a signal a clip comes from, and how far it is from that window, whatever its gain and offset."""

from dataclasses import dataclass

import numpy as np

from audioref_conformance.kinds.data.clip_reader.driver import Clip

# A decoder may round to 16 bits (2⁻¹⁵), and ISO 11172-4 lets each of two MP3 decoders be 2⁻¹⁴ off the ideal.
DECODER_ERROR = 2.0**-15 + 2 * 2.0**-14
# Rounding the centre and half the length, each on its own, moves the start by at most this many frames.
START_ROUNDING = 1.5


@dataclass(frozen=True)
class Match:
    """A clip laid over the signal from frame ``start``, where signal ≈ scale · clip + offset.

    Attributes:
        error: The largest difference inside the signal, in its units, beyond the rounding of the clip's dtype.
        worst: The sample of the clip at which it lies.
        padding_error: The largest distance from zero of the samples that overhang the signal.
    """

    start: int
    scale: float
    offset: float
    error: float
    worst: int
    padding_error: float

    @property
    def holds(self) -> bool:
        return self.error <= DECODER_ERROR


def match_at(clip: Clip, signal: np.ndarray, start: int) -> Match:
    # The last sample is left out: a reader that rounds the window's end down fills it with a zero.
    samples = clip.samples[:-1]
    frames = np.arange(start, start + len(samples))
    inside = (frames >= 0) & (frames < len(signal))
    # A lossy decode can pass full scale, where a 16-bit decoder clips.
    compared = np.flatnonzero(inside)[np.abs(signal[frames[inside]]) <= 1]
    if not len(compared):
        return Match(start, 0, 0, 0 if inside.any() else np.inf, 0, 0)
    got, wanted = samples[compared], signal[frames[compared]].astype(np.float64)
    centred = got - got.mean()
    scale = max(0.0, float(np.sum(centred * wanted) / (np.sum(centred**2) or 1)))
    offset = float(wanted.mean() - scale * got.mean())
    rounding = 2 * clip.precision * scale * float(np.abs(got).max())
    gaps = np.abs(scale * got + offset - wanted)
    # Zeros may be added before standardising, or after.
    padding = scale * samples[~inside]
    padding_error = min(np.abs(padding + shift).max(initial=0) for shift in (offset, 0))
    return Match(start, scale, offset, gaps.max() - rounding, int(compared[gaps.argmax()]), padding_error - rounding)


def best_start(clip: Clip, signal: np.ndarray) -> int:
    """The frame of ``signal`` from which it correlates best with the clip. Negative if the clip begins before it."""
    size = 1 << (len(signal) + len(clip)).bit_length()
    centred = clip.samples - clip.samples.mean()
    lag = int(np.fft.irfft(np.fft.rfft(signal, size) * np.fft.rfft(centred, size).conj(), size).argmax())
    return lag if lag < len(signal) else lag - size


def locate(clip: Clip, signal: np.ndarray) -> Match:
    """The best match anywhere in a noise-like ``signal``."""
    return match_at(clip, signal, best_start(clip, signal))


def ideal_start(edges: str, center: float, duration: float, frames: int, rate: int) -> float:
    """Where the window begins before any rounding, in frames."""
    start = (center - duration / 2) * rate
    return start if edges == "pad" else max(0.0, min(start, frames - duration * rate))


def describe_shift(start: float, ideal: float, rate: int) -> str:
    shift = start - ideal
    return f"{abs(shift):.0f} frame(s) ({1000 * abs(shift) / rate:.3g} ms) too {'late' if shift > 0 else 'early'}"
