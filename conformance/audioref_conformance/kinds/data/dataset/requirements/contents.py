"""What an item's audio and features hold."""

import math
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from audioref_conformance.kinds.data.dataset.contract import KIND
from audioref_conformance.kinds.data.dataset.driver import (
    FILES,
    Pass,
    among_usual,
    item_format,
    mixed_rates,
    refusal,
    short_file,
    unusual_pass,
    usual_pass,
    wandering_pass,
)
from audioref_conformance.kinds.data.dataset.own_recordings import survey
from audioref_conformance.kinds.data.dataset.stored_rates import expect_frames_ignore_rate
from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.data.file_items.alignment import expect_aligned, expect_own_frames, offset_tolerance
from audioref_conformance.kinds.data.file_items.fields import Field, as_array, leaves, pick, show
from audioref_conformance.kinds.data.file_items.placing import channels_first
from audioref_conformance.kinds.data.file_items.rows import FileRow, has_mixes
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, Violation, expect
from audioref_conformance.traces.corpus.files import Corpus, Take, corpus_of, even_takes
from audioref_conformance.traces.corpus.frames import frame_levels

# Speeds are measured to about 0.05%; 22,050 Hz taken for 24,000 Hz, the nearest common slip, is 8%.
_SPEED_TOLERANCE = 1.005
# Beyond the speeds that a dataset which perturbs them has been seen to draw.
_PERTURBED_TOLERANCE = 1.25
# A perturbation with the chance p is missed in 48 reads and then met 8 times alike, on one of 6 files, with a chance
# of 6 · (1 − p)^48 · p^8, which is at most 7e-10 · 6.
_CONFIRMATIONS = 8


@KIND.must()
def keeps_pitch(trial: DatasetTrial) -> None:
    """A file's audio comes out at `sample_rate`, whatever the file's own rate and channels, and whatever came before.

    A dataset may refuse such a file, and may perturb speeds at random. Where items hold only features, one sound must
    give as many frames, with the same spectrum, at whichever rate it is stored.

    Files are trained on too high and fast, or too low and slow.
    """
    traits, fields = trial.traits, item_format(trial).fields
    if fields.audio is None and fields.features is not None and traits.resamples:
        expect_frames_ignore_rate(trial)
        return
    item_format(trial).need_audio()
    trial.begin(f"{FILES} files at {traits.sample_rate} Hz")
    speeds = [row.match.speed for row in wandering_pass(trial).read if row.match]
    if not speeds:
        raise NotApplicable("its audio can't be traced to the files")
    low, high = min(speeds), max(speeds)
    is_perturbed = high > low * _SPEED_TOLERANCE
    if not is_perturbed and low != 1:
        raise Violation(f"every file comes out {_at_speed(low, traits.sample_rate)}")
    tolerance = _PERTURBED_TOLERANCE if is_perturbed else _SPEED_TOLERANCE
    corpora = [mixed_rates(trial, swapped) for swapped in (False, True)] if traits.resamples else []
    if traits.stereo:
        corpora.append(among_usual(trial, Take(2, item_format(trial).samples, channels=2)))
    for corpus in corpora:
        trial.begin(f"files at {[take.rate or corpus.rate for take in corpus.takes]} Hz")
        _expect_speeds(trial, corpus, min(low, 1) / tolerance, max(high, 1) * tolerance)


def _expect_speeds(trial: DatasetTrial, corpus: Corpus, low: float, high: float) -> None:
    wrong = dict.fromkeys(range(len(corpus)), 1.0)
    for seed in range(_CONFIRMATIONS):
        seen = unusual_pass(trial, corpus, seed)
        if seen.errors:
            trial.remark(f"it refuses some files at other rates or in stereo ({refusal(seen.errors[0])})")
        speeds = {row.match.recording: row.match.speed for row in seen.read if row.match}
        wrong = {each: speed for each, speed in speeds.items() if each in wrong and not low <= speed <= high}
        if not wrong:
            return
    recording, speed = next(iter(wrong.items()))
    series = {"got": (list(speeds), list(speeds.values())), "expected": (list(speeds), [1] * len(speeds))}
    raise Violation(
        f"{corpus.describe(recording)} comes out {_at_speed(speed, corpus.rate)}",
        Chart("Speed by file", series, "file", "speed", "points"),
    )


def _at_speed(speed: float, rate: int) -> str:
    semitones = 12 * math.log2(speed)
    return (
        f"at {speed:.3f} times its pitch ({semitones:+.1f} semitones): as audio at {rate / speed:.0f} Hz, not {rate} Hz"
    )


@KIND.must()
def finite(trial: DatasetTrial) -> None:
    """Audio and features hold no NaN or infinity, also from files that are silent, very short, long or in stereo.

    One such item makes the loss NaN, and then every weight.
    """
    trial.begin(f"{FILES} usual files")
    if not any(_arrays(trial, item) for item in usual_pass(trial).items):
        raise NotApplicable("its items hold no arrays")
    _expect_finite(trial, usual_pass(trial))
    for take in _unusual_takes(trial):
        corpus = among_usual(trial, take)
        trial.begin(corpus.describe(len(corpus) - 1))
        seen = unusual_pass(trial, corpus)
        if seen.errors:
            trial.remark(f"it refuses {trial.example} with {refusal(seen.errors[0])}")
        _expect_finite(trial, seen)


@finite.also()
def _finite_on_own_recordings(trial: DatasetTrial) -> None:
    survey(trial, lambda seen: _expect_finite(trial, seen))


def _unusual_takes(trial: DatasetTrial) -> Iterator[Take]:
    traits, samples = trial.traits, item_format(trial).samples
    if traits.silence:
        yield Take(2, samples, silent=True)
    yield short_file(trial)
    if traits.shortest * traits.sample_rate <= 100:
        yield Take(2, 100)
    if traits.stereo:
        yield Take(2, samples, channels=2)
    yield Take(2, 31 * traits.sample_rate)


def _arrays(trial: DatasetTrial, item: Any) -> dict[str, np.ndarray]:
    """The audio, the features, and whatever else has two axes. A label or a pitch contour may be NaN on purpose."""
    if item is None:
        return {}
    fields = item_format(trial).fields
    known: list[Field] = [field for field in (fields.audio, fields.features) if field is not None]
    arrays = {show(field): array for field in known if (array := as_array(pick(item, field, "field"))) is not None}
    others = {show(path): array for path, value in leaves(item) if (array := as_array(value)) is not None}
    return arrays | {name: array for name, array in others.items() if sum(size > 1 for size in array.shape) > 1}


def _expect_finite(trial: DatasetTrial, seen: Pass) -> None:
    for item in seen.items:
        for name, array in _arrays(trial, item).items():
            bad = ~np.isfinite(array)
            if bad.any():
                raise Violation(f"the field {name} holds {array[bad][0]} in {bad.sum()} of its {array.size} values")


@KIND.must()
def features_aligned(trial: DatasetTrial) -> None:
    """An item's frames are those of its own audio, `hop_length` apart, and begin where that begins.

    Frames may be centred, or padded in any other usual way.

    A vocoder or an aligner is taught to make sound from the features of other sound, and its output smears.
    """
    item_format(trial).need_audio()
    trial.begin(f"{FILES} files")
    seen = wandering_pass(trial)
    expect_aligned(trial.traits, seen.corpus, seen.read, lambda offset: _is_convention(trial, offset))
    if trial.traits.resamples:
        for swapped in (False, True):
            trial.begin("files at several rates")
            corpus = mixed_rates(trial, swapped)
            rows = [row for seed in range(3) for row in unusual_pass(trial, corpus, seed).read]
            # Audio at the wrong speed is for keeps_pitch.
            rows = [
                row for row in rows if row.match and row.match.speed == 1 and corpus.takes[row.match.recording].rate
            ]
            try:
                expect_aligned(trial.traits, corpus, rows, lambda offset: True)
            except NotApplicable:
                trial.remark("its frames were placed only for files at its own rate")


def _is_convention(trial: DatasetTrial, offset: float) -> bool:
    """Padding gives the same offset when a crop is a whole file, where a slip in cropping has no room."""
    crop, hop = item_format(trial).crop, trial.traits.hop_length or 1
    if crop is None:
        raise NotApplicable(
            f"frame 0 is centred on sample {offset:.0f}, which may be causal padding or a slip; declare `frame_offset`"
        )
    seen = unusual_pass(trial, corpus_of(trial, even_takes(FILES, crop)))
    whole = [row for row in seen.read if row.match and abs(row.match.start) < hop / 2]
    if not whole:
        return False
    offsets = [fit.offset for _, fit in expect_own_frames(trial.traits, seen.corpus, whole)]
    return abs(statistics.median(offsets) - offset) <= offset_tolerance(hop)


@KIND.should()
def quiet_padding(trial: DatasetTrial) -> None:
    """A short file is filled out with silence or with itself, and the frames over silence are no louder than its own.

    A log-mel that is padded with zeros is loud there, so the model is taught that loud frames sound like silence.
    """
    item_format(trial).need_audio()
    take = short_file(trial)
    corpus = among_usual(trial, take)
    trial.begin(corpus.describe(2))
    if has_mixes(wandering_pass(trial).read):
        raise NotApplicable("it mixes or joins recordings on purpose")
    rows = [row for row in unusual_pass(trial, corpus).read if row.match and row.match.holds(2)]
    padded = [row for row in rows if row.samples > 1.5 * take.samples]
    if not padded:
        raise NotApplicable("it doesn't pad a short file")
    for row in padded:
        assert row.match is not None
        assert row.wave is not None
        others = [corpus.name(each) for each in (row.match.recording, *row.match.others) if each != 2]
        expect(not others, f"the item also holds audio of {', '.join(others)}", Chart("The item", {"audio": row.wave}))
        if row.samples - row.sounding.stop > take.samples / 4:
            _expect_quiet_tail(trial, row)


def _expect_quiet_tail(trial: DatasetTrial, row: FileRow) -> None:
    assert row.wave is not None
    sound, fill = row.wave[row.sounding.start : row.sounding.stop], row.wave[-1]
    found = f"the audio is padded with {fill:.4g}, while it has a mean of {sound.mean():.3g}"
    expect(abs(fill - sound.mean()) <= sound.std() / 2, found, Chart("The item", {"audio": row.wave}, "sample"))
    features, hop = channels_first(row, trial.traits), trial.traits.hop_length
    if features is None or hop is None or not np.isfinite(features).all():
        return
    levels = frame_levels(features)
    heard, silent = levels[row.sounding.start // hop : row.sounding.stop // hop], levels[row.sounding.stop // hop + 4 :]
    if len(heard) > 2 and len(silent):
        expect(
            np.median(silent) <= np.percentile(heard, 90),
            f"the frames over its padding hold {features[:, -1].mean():.3g}, which is louder than the file's own, "
            f"whose mean is {features[:, row.sounding.start // hop : row.sounding.stop // hop].mean():.3g}",
            Chart("Level of the frames", {"features": levels}, "frame", "level"),
        )
