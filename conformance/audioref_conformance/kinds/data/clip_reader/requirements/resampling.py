"""What resampling does to tones."""

import numpy as np
from hypothesis import strategies as st

from audioref_conformance.kinds.data.clip_reader.contract import KIND
from audioref_conformance.kinds.data.clip_reader.driver import (
    durations,
    fewest_channels,
    inputs,
    rates,
    read_sound,
    tones,
    written,
)
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.toolkit import NotApplicable, expect

_ZERO_PADDING = 4
# The shortest windowed-sinc filters in common use reach -40 dB at 0.7 of the new rate. Linear interpolation and
# block averages stay above -25 dB.
_ALIAS_LIMIT_DB = -30


@KIND.must(
    applies={"resamples": (True,)},
    **inputs(
        [
            {"file_rate": 44100, "sample_rate": 16000, "stereo": True, "duration": 0.5},
            {"file_rate": 8000, "sample_rate": 22050, "stereo": False, "duration": 0.5},
        ],
        file_rate=rates,
        sample_rate=rates,
        stereo=st.booleans(),
        duration=durations,
    ),
)
def keeps_pitch(trial: ClipReaderTrial, file_rate: int, sample_rate: int, stereo: bool, duration: float) -> None:
    """A tone keeps its frequency in Hz when the file's rate isn't the clip's. On a fixed scale it keeps its level too.

    Otherwise pitch and tempo depend on the recorder, and the model learns the recorder.
    """
    lower_rate = min(file_rate, sample_rate)
    tone = 0.125 * lower_rate
    hertz, levels = _spectrum(trial, [tone], file_rate, sample_rate, duration, 2 if stereo else 1)
    found = hertz[levels.argmax()]
    # Rounding the window's length at both rates stretches it by up to two samples. The rest is the search grid.
    tolerance = 2 * tone / (duration * lower_rate) + hertz[1]
    as_if_unresampled = abs(found - tone * sample_rate / file_rate) <= tolerance
    cause = f", as if the samples were just relabelled {sample_rate} Hz" if as_if_unresampled else ""
    expect(abs(found - tone) <= tolerance, f"a tone of {tone:g} Hz comes out at {found:.0f} Hz{cause}")


@keeps_pitch.also(**inputs([{"rate_ratio": ratio, "sample_rate": 16000, "duration": 0.5} for ratio in (3, 0.5)]))
def _keeps_level(trial: ClipReaderTrial, rate_ratio: float, sample_rate: int, duration: float) -> None:
    if trial.traits.standardized or trial.traits.full_scale is None:
        raise NotApplicable("each clip gets its own gain")
    tone, file_rate = 0.05 * sample_rate, round(rate_ratio * sample_rate)
    own, resampled = (_spectrum(trial, [tone], r, sample_rate, duration, 1)[1].max() for r in (sample_rate, file_rate))
    gain = resampled / max(own, 1e-30)
    # Pass bands are flat within a decibel this far down. A missing factor is the ratio of the rates.
    expect(0.89 <= gain <= 1.12, f"a tone in a {file_rate} Hz file comes out at {gain:.3g} times its level")


@KIND.must(
    applies={"resamples": (True,)},
    **inputs(
        [{"rate_ratio": ratio, "sample_rate": 16000, "duration": 0.5} for ratio in (3, 2.75625, 0.5)],
        rate_ratio=st.sampled_from([2, 3, 1.5, 0.5]),
        sample_rate=rates,
        duration=durations,
    ),
)
def no_aliasing(trial: ClipReaderTrial, rate_ratio: float, sample_rate: int, duration: float) -> None:
    """Resampling adds no tone: in the clip's interior, aliases and images lie 30 dB below a tone that is in band.

    Otherwise sound above the new Nyquist frequency folds down, and the model trains on tones that never sounded.
    """
    file_rate = round(rate_ratio * sample_rate)
    in_band = 0.21 * min(file_rate, sample_rate)
    out_of_band = [0.72 * sample_rate] if rate_ratio > 1 else []
    hertz, levels = _spectrum(trial, [in_band, *out_of_band], file_rate, sample_rate, duration, 1)
    # Eight bins out, the Blackman window's own side lobes are below -60 dB.
    skirt = 8 / (0.75 * duration)
    near = np.abs(hertz - in_band) <= skirt
    stray = np.where(near | (hertz <= skirt), 0, levels)
    decibels = 20 * np.log10(max(stray.max(), 1e-30) / max(levels[near].max(), 1e-30))
    held = " and ".join(f"{tone:g}" for tone in (in_band, *out_of_band))
    expect(
        decibels <= _ALIAS_LIMIT_DB,
        f"the {file_rate} Hz file holds only {held} Hz, but the clip has a tone at {hertz[stray.argmax()]:.0f} Hz, "
        f"at {decibels:+.0f} dB against the one at {in_band:g} Hz",
    )


def _spectrum(
    trial: ClipReaderTrial, frequencies: list[float], file_rate: int, sample_rate: int, duration: float, channels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in Hz and magnitudes of the interior of a clip of tones. Every resampler rings at the edges."""
    signal = tones(round(2 * duration * file_rate), file_rate, frequencies)
    tracks = np.repeat(signal[:, None], max(channels, fewest_channels(trial)), axis=1)
    with written(trial, tracks, file_rate) as path:
        samples = read_sound(trial, path, duration, duration, sample_rate).samples
    interior = samples[len(samples) // 8 : len(samples) - len(samples) // 8]
    size = _ZERO_PADDING << len(interior).bit_length()
    levels = np.abs(np.fft.rfft((interior - interior.mean()) * np.blackman(len(interior)), size))
    return np.fft.rfftfreq(size, 1 / sample_rate), levels
