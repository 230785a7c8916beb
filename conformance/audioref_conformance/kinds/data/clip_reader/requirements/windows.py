"""Which frames of which channel a clip holds."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from audioref_conformance.kinds.data.clip_reader.contract import KIND
from audioref_conformance.kinds.data.clip_reader.driver import (
    Clip,
    durations,
    fewest_channels,
    inputs,
    noise,
    offsets,
    rates,
    read,
    read_sound,
    tones,
    usable,
    written,
)
from audioref_conformance.kinds.data.clip_reader.matching import (
    DECODER_ERROR,
    START_ROUNDING,
    Match,
    best_start,
    describe_shift,
    ideal_start,
    locate,
)
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect

# A causal anti-aliasing filter delays the clip by a few dozen samples of the file.
_RESAMPLER_DELAY = 0.004
_OTHER_RATES = [{"duration": 0.5, "sample_rate": 16000, "file_rate": rate} for rate in (44100, 8000)]


@KIND.must(
    **inputs(
        [{"offset": 0.375, "duration": 0.25, "sample_rate": 16000}],
        offset=offsets,
        duration=durations,
        sample_rate=rates,
    )
)
def centered(trial: ClipReaderTrial, offset: float, duration: float, sample_rate: int) -> None:
    """The clip holds the file's samples from ``center - duration / 2`` on. Between two frames, either will do.

    Otherwise the annotated sound is off centre or missing, and labels train the wrong audio.
    """
    center = round(offset + duration / 2, 6)
    signal = noise(round((center + 1.5 * duration) * sample_rate))
    with written(trial, signal, sample_rate) as path:
        match = _located(read_sound(trial, path, center, duration, sample_rate), signal)
    # Where the centre and both ends fall on frames even in floating point, every way of rounding agrees.
    is_exact = all((Fraction(seconds) * sample_rate).denominator == 1 for seconds in (center, duration / 2))
    _expect_start(match, offset * sample_rate, sample_rate, f"at {center:g} s", 0 if is_exact else START_ROUNDING)


@centered.also(**inputs(_OTHER_RATES))
def _centered_when_resampled(trial: ClipReaderTrial, duration: float, sample_rate: int, file_rate: int) -> None:
    _expect_resampled_window(trial, 1 + 2 * duration, 0.75 + duration / 2, duration, sample_rate, file_rate)


def _expect_resampled_window(
    trial: ClipReaderTrial, seconds: float, center: float, duration: float, sample_rate: int, file_rate: int
) -> None:
    """The clip of a file ``seconds`` long, at another rate, lies where it should."""
    if not trial.traits.resamples:
        raise NotApplicable("the subject doesn't resample")
    # Low enough for any resampler, and too many and too irregular for one stretch to resemble another.
    frequencies = (np.random.default_rng(0).uniform(0.01, 0.2, 40) * min(sample_rate, file_rate)).tolist()
    with written(trial, tones(round(seconds * file_rate), file_rate, frequencies), file_rate) as path:
        clip = read(trial, path, center, duration, sample_rate)
    inside = duration / 2 <= center <= seconds - duration / 2
    place = f"at {center:g} s of a {seconds:.3f} s file at {file_rate} Hz"
    if clip is None:
        expect(not inside, f"the subject skips the window {place} (it gave None)")
        raise NotApplicable("the subject skips windows that overhang the file")
    signal = tones(round(seconds * sample_rate), sample_rate, frequencies)
    start = best_start(usable(clip), signal)
    window = np.pad(signal, len(clip))[start + len(clip) :][: len(clip)]
    if not (clip.samples.std() and window.std() and np.corrcoef(clip.samples, window)[0, 1] > 0.5):
        if inside:
            raise NotApplicable("the clip resembles no window of the file, which keeps_pitch reports")
        # The edge is to blame only if a window well inside the file comes out right.
        _centered_when_resampled(trial, duration, sample_rate, file_rate)
        raise Violation(f"the clip {place} resembles no window of it, as when a short read is stretched to full length")
    ideal = ideal_start(trial.traits.edges, center, duration, len(signal), sample_rate)
    expect(
        abs(start - ideal) <= _RESAMPLER_DELAY * sample_rate + START_ROUNDING,
        f"the clip {place} begins {describe_shift(start, ideal, sample_rate)} when it is resampled",
    )


@KIND.must(
    **inputs(
        [{"edge": edge, "margin": 0.01, "duration": 0.5, "sample_rate": 16000} for edge in ("start", "end")],
        edge=st.sampled_from(["start", "end"]),
        margin=st.integers(1, 40).map(lambda milliseconds: milliseconds / 1000),
        duration=durations,
        sample_rate=rates,
    )
)
def stays_in_file(trial: ClipReaderTrial, edge: str, margin: float, duration: float, sample_rate: int) -> None:
    """A window that overhangs an end of the file is moved inside it, or with ``edges="pad"`` is padded there.

    Otherwise a sound near an end gives an empty clip, or audio from the file's other end.
    """
    seconds = round(2.5 * duration, 3)
    signal = noise(round(seconds * sample_rate))
    margin = min(margin, round(duration / 2.5, 3))
    center = margin if edge == "start" else round(seconds - margin, 3)
    with written(trial, signal, sample_rate) as path:
        clip = read(trial, path, center, duration, sample_rate)
    if clip is None:
        raise NotApplicable("the subject skips windows that overhang the file")
    _expect_padded_window(trial, clip, signal, center, duration, sample_rate)


@stays_in_file.also(**inputs([{"edge": edge, **case} for edge in ("start", "end") for case in _OTHER_RATES]))
def _stays_when_resampled(trial: ClipReaderTrial, edge: str, duration: float, sample_rate: int, file_rate: int) -> None:
    if trial.traits.edges == "pad" and not trial.traits.zero_pads:
        raise NotApplicable("repeated audio hides where the window lies")
    center = round(duration * (0.25 if edge == "start" else 2.25), 3)
    _expect_resampled_window(trial, round(2.5 * duration, 3), center, duration, sample_rate, file_rate)


@KIND.must(
    applies={"zero_pads": (True,)},
    **inputs(
        [{"file_share": 0.4, "duration": 0.5, "sample_rate": 16000}],
        file_share=st.sampled_from([0.5, 0.25, 0.9, 0.99]),
        duration=durations,
        sample_rate=rates,
    ),
)
def pads_short(trial: ClipReaderTrial, file_share: float, duration: float, sample_rate: int) -> None:
    """A file shorter than the window is given whole, followed by zeros (with ``edges="pad"``, between zeros).

    Stretching it changes its pitch, and other filling teaches the model sounds that the recording doesn't hold.
    """
    signal = noise(round(file_share * duration * sample_rate))
    center = round(file_share * duration / 2, 3)
    with written(trial, signal, sample_rate) as path:
        clip = read(trial, path, center, duration, sample_rate)
    if clip is None:
        raise NotApplicable("the subject skips files shorter than the window")
    expect(len(clip) >= duration * sample_rate - 2, f"a file of {len(signal)} frames gives only {len(clip)} samples")
    _expect_padded_window(trial, clip, signal, center, duration, sample_rate)


@pads_short.also(**inputs(_OTHER_RATES))
def _pads_when_resampled(trial: ClipReaderTrial, duration: float, sample_rate: int, file_rate: int) -> None:
    _expect_resampled_window(
        trial, round(0.6 * duration, 3), round(0.3 * duration, 3), duration, sample_rate, file_rate
    )


def _expect_padded_window(
    trial: ClipReaderTrial, clip: Clip, signal: np.ndarray, center: float, duration: float, rate: int
) -> None:
    place = f"at {center:g} s of a {len(signal) / rate:.3f} s file"
    ideal = ideal_start(trial.traits.edges, center, duration, len(signal), rate)
    match = _located(usable(clip), signal)
    for edges in {"shift", "pad"} - {trial.traits.edges}:
        if abs(match.start - ideal_start(edges, center, duration, len(signal), rate)) <= START_ROUNDING:
            place += f" (right for edges={edges!r})"
    _expect_start(match, ideal, rate, place, START_ROUNDING)
    expect(
        match.padding_error <= DECODER_ERROR or not trial.traits.zero_pads,
        f"the clip {place} is padded with values up to {match.padding_error:.3g} of full scale, not with zeros",
    )


def _located(clip: Clip, signal: np.ndarray) -> Match:
    match = locate(clip, signal)
    expect(
        match.holds,
        f"the clip is no window of the file: the nearest begins at frame {match.start}, and differs by "
        f"{match.error:.3g} of full scale at sample {match.worst}",
    )
    return match


def _expect_start(match: Match, ideal: float, rate: int, place: str, tolerance: float) -> None:
    expect(
        abs(match.start - ideal) <= tolerance + 1e-6,
        f"the clip {place} begins at frame {match.start}, {describe_shift(match.start, ideal, rate)}",
    )


@KIND.must(**inputs([{"channels": count, "duration": 0.25, "sample_rate": 16000} for count in (2, 3)]))
def channel(trial: ClipReaderTrial, channels: int, duration: float, sample_rate: int) -> None:
    """A clip of a file with several channels holds the declared channel, or their mean.

    Otherwise the model hears another microphone, or interleaved channels at half speed.
    """
    declared = trial.traits.channel
    channels = max(channels, fewest_channels(trial))
    tracks = [noise(round(3 * duration * sample_rate), seed) for seed in range(channels)]
    with written(trial, np.stack(tracks, axis=1), sample_rate) as path:
        clip = read_sound(trial, path, 1.5 * duration, duration, sample_rate)
    candidates: dict[int | str, np.ndarray] = {**dict(enumerate(tracks)), "mean": np.mean(tracks, axis=0)}
    found = next((name for name, signal in candidates.items() if locate(clip, signal).holds), None)
    expect(found is not None, f"the clip is a window of none of the file's {channels} channels, nor of their mean")
    allowed = (0, "mean") if declared is None else (declared,)
    expect(found in allowed, f"the clip holds channel={found!r}, not {' or '.join(map(repr, allowed))}")
    if not trial.traits.standardized and trial.traits.full_scale is not None:
        # Against a file with the same samples in every channel, so that a wrong scale is left to any_encoding.
        with written(trial, tracks[0], sample_rate) as path:
            alone = locate(read_sound(trial, path, 1.5 * duration, duration, sample_rate), tracks[0])
        gain = alone.scale / locate(clip, next(s for name, s in candidates.items() if name == found)).scale
        # A sum is at least twice too loud. The fit of a gain is good to far better than this.
        expect(abs(gain - 1) <= 2**-6, f"with {channels} channels the clip is {gain:.3g} times channel={found!r}")
