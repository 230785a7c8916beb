"""The sound of the made recordings. Frequencies are in cycles per sample at the subject's rate, whatever that is.

A recording is the sum of four parts, under a level that wanders so that frames of features can be placed:

- a pilot tone, the same in all, whose pitch gives the speed at which it is played;
- a tone of its own, which suggests which recording it is;
- its code, a band of noise, which proves that and gives the position;
- faint white noise, so that every band of a spectrogram follows the level.

All but the last lie below a quarter of the rate, and so fit in a file at half of it.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy.fft

PILOT = 0.018
TONES = 0.03 + 0.045 * np.arange(128) / 128
PEAK = 0.5
# Samples of a wave for each of its baseband's. The code fills half of the baseband.
DECIMATION = 4
_CODE_BAND = 3, 7  # in 32nds
_LEVEL_STEP = 400
# Shallow enough that code which trims silence finds none.
_LEVEL_DB = 7


class Signal(NamedTuple):
    """Float32 ``wave`` (n,), and its ``code``: complex64 (n / DECIMATION,), of mean power 1."""

    wave: np.ndarray
    code: np.ndarray


@functools.lru_cache(maxsize=128)
def signal(number: int, samples: int) -> Signal:
    rng = np.random.default_rng([number, samples])
    size, band = _transform_size(samples)
    spectrum = scipy.fft.rfft(rng.standard_normal(size, np.float32))
    spectrum[: band.start] = spectrum[band.stop :] = 0
    noise = scipy.fft.irfft(spectrum, size)[:samples]
    time = np.arange(samples)
    tones = _sine(PILOT * time + rng.random()) + _sine(TONES[number % len(TONES)] * time + rng.random())
    knots = np.arange(-rng.integers(_LEVEL_STEP), samples + _LEVEL_STEP, _LEVEL_STEP)
    level = np.interp(time, knots, 10 ** (rng.uniform(-_LEVEL_DB, _LEVEL_DB, len(knots)) / 20))
    wave = level * (tones + 1.5 * noise + 0.05 * rng.standard_normal(samples, np.float32))
    code = baseband(noise)
    return Signal((wave * (PEAK / abs(wave).max())).astype(np.float32), code / np.sqrt(np.mean(abs(code) ** 2)))


def baseband(wave: np.ndarray) -> np.ndarray:
    """The band of ``wave`` (n,) in which the codes lie, shifted down to 0 Hz: complex (n / DECIMATION,)."""
    size, band = _transform_size(len(wave))
    return scipy.fft.ifft(scipy.fft.rfft(wave, size)[band], size // DECIMATION)[: -(-len(wave) // DECIMATION)]


def _transform_size(samples: int) -> tuple[int, slice]:
    """A multiple of 32, so that the band's edges are the same frequencies at every size; and the band's bins."""
    part = scipy.fft.next_fast_len(-(-samples // 32), real=True)
    return 32 * part, slice(_CODE_BAND[0] * part, _CODE_BAND[1] * part)


def _sine(cycles: np.ndarray) -> np.ndarray:
    return np.sin((2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32))
