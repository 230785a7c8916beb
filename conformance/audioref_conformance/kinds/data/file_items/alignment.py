"""Judges whether rows' frames belong to their audio."""

import math
import statistics
from collections.abc import Callable, Iterable

import numpy as np

from audioref_conformance.kinds.data.file_items.placing import (
    REACH,
    WINDOWS,
    Fit,
    Frames,
    fit_anywhere,
    fit_near,
    frames_of,
)
from audioref_conformance.kinds.data.file_items.rows import FileRow
from audioref_conformance.kinds.data.file_items.traits import FileItemTraits
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, Violation
from audioref_conformance.traces.corpus.files import Corpus
from audioref_conformance.traces.corpus.frames import wave_level

# Spectrograms of the made recordings follow their level with a correlation of 0.95 or more.
_FOLLOWS = 0.9
_MOST_ROWS = 32
Placed = list[tuple[Frames, Fit]]


def expect_own_frames(traits: FileItemTraits, corpus: Corpus, rows: Iterable[FileRow]) -> Placed:
    """Fails if frames come from other audio, or at another hop. Gives those that are placed in their own audio."""
    if traits.features is None or traits.hop_length is None:
        raise NotApplicable("it takes the traits `features` and `hop_length`")
    hop = traits.hop_length
    distinct = list({row.match: row for row in rows if row.match and row.wave is not None}.values())[:_MOST_ROWS]
    every = [frames for row in distinct if (frames := frames_of(row, traits, hop))]
    if not every:
        raise NotApplicable("its items have too few frames to be placed in their audio")
    window = _window(every[:6], hop)
    fits = [(frames, fit_near(frames, hop, window)) for frames in every]
    astray = [(frames, fit) for frames, fit in fits if fit.correlation < _FOLLOWS]
    _expect_no_other_hop(traits, corpus, astray, hop, window)
    _expect_no_other_source(corpus, astray, hop, window)
    by_chance = sum(fit_near(frames, hop, window, backwards=True).correlation >= _FOLLOWS for frames in every)
    if 4 * len(astray) > len(every) or 2 * by_chance > len(every):
        raise NotApplicable("its features don't follow the level of the audio closely enough to be placed in it")
    return [(frames, fit) for frames, fit in fits if fit.correlation >= _FOLLOWS]


def expect_aligned(
    traits: FileItemTraits, corpus: Corpus, rows: Iterable[FileRow], is_convention: Callable[[float], bool]
) -> None:
    """``is_convention(offset)`` is asked about an offset that unusual padding would give, and a slip would too."""
    placed = expect_own_frames(traits, corpus, rows)
    assert traits.hop_length is not None
    hop, offsets = traits.hop_length, [fit.offset for _, fit in placed]
    low, middle, high = np.percentile(offsets, [25, 50, 75])
    frames = min(placed, key=lambda entry: abs(entry[1].offset - middle))[0]
    if len(placed) >= 8 and high - low > offset_tolerance(hop):
        raise Violation(
            f"frame 0 is centred anywhere from sample {min(offsets):.0f} to sample {max(offsets):.0f} of an item's "
            f"audio, at hop_length={hop}: the audio and the frames are not cut at the same place",
            Chart("Where frame 0 is centred", {"items": offsets}, "item", "sample", "points"),
        )
    if 2 * sum(not _is_usual(traits, frames, fit.offset) for frames, fit in placed) <= len(placed):
        return
    window = _window([frames for frames, _ in placed], hop)
    if traits.frame_offset is None and _may_be_padding(middle, hop, window) and is_convention(middle):
        return
    first, last = _usual_offsets(traits, frames)
    raise Violation(
        f"in the item from {_source(corpus, frames)}, frame 0 is centred on sample {middle:.0f} of the audio, "
        f"{middle / hop:+.1f} frames from its start; it belongs from {first:.0f} to {last:.0f}. "
        f"If that is meant, declare frame_offset={middle:.0f}",
        _chart(frames, hop, window),
    )


def offset_tolerance(hop: int) -> float:
    """Offsets are measured to about 10 samples, and a slip is a whole frame."""
    return max(hop / 4, 32)


def _may_be_padding(offset: float, hop: int, window: float) -> bool:
    """Whether no padding, or causal padding, gives ``offset``. The level tells ``window`` only to within a step."""
    place, tolerance = WINDOWS.index(window), offset_tolerance(hop)
    near = WINDOWS[max(0, place - 1) : place + 2]
    least, most = near[0] * hop / 2 - tolerance, near[-1] * hop / 2 + tolerance
    # Frame 0 is centred half a window after the start without padding, and half a window before the hop's end with it.
    return least <= offset <= most or least <= hop - offset <= most


def _usual_offsets(traits: FileItemTraits, frames: Frames) -> tuple[float, float]:
    """From centred frames to those that begin with their hop; or as far as spreads them evenly over the audio."""
    if traits.frame_offset is not None:
        return traits.frame_offset, traits.frame_offset
    assert traits.hop_length is not None
    hop = traits.hop_length
    even = (frames.row.samples - (frames.count - 1) * hop) / 2
    return min(0, even - hop / 2), max(hop / 2, even)


def _is_usual(traits: FileItemTraits, frames: Frames, offset: float) -> bool:
    first, last = _usual_offsets(traits, frames)
    tolerance = offset_tolerance(traits.hop_length or 1)
    return first - tolerance <= offset <= last + tolerance


def _window(every: list[Frames], hop: float) -> float:
    fits = {window: [fit_near(frames, hop, window).correlation for frames in every] for window in WINDOWS}
    window = max(fits, key=lambda window: statistics.mean(fits[window]))
    return window if max(fits[window]) >= _FOLLOWS else 4


def _expect_no_other_hop(traits: FileItemTraits, corpus: Corpus, astray: Placed, hop: int, window: float) -> None:
    evidence, worst = [], None
    for frames, _ in astray:
        other_hop = frames.row.samples / (frames.count - 0.5)
        if abs(other_hop - hop) * frames.count > 2 * hop and (again := frames_of(frames.row, traits, other_hop)):
            fit, chance = (fit_near(again, other_hop, window, backwards) for backwards in (False, True))
            evidence.append(_evidence(again, fit, chance, other_hop, window))
            worst = frames if fit.correlation >= _FOLLOWS else worst
    if worst and _is_proof(evidence):
        raise Violation(
            f"the item from {_source(corpus, worst)} has {worst.count} frames for {worst.row.samples} samples: they "
            f"are about {worst.row.samples / worst.count:.0f} samples apart, not hop_length={hop}",
            _chart(worst, hop, window),
        )


def _expect_no_other_source(corpus: Corpus, astray: Placed, hop: int, window: float) -> None:
    levels = [wave_level(take.signal.wave, hop, window) for take in corpus.takes] if astray else []
    evidence, worst = [], None
    for frames, _ in astray:
        (recording, fit), (_, chance) = (fit_anywhere(frames, levels, hop, backwards) for backwards in (False, True))
        match = frames.row.match
        assert match is not None
        if not (match.holds(recording) and (match.others or abs(fit.offset - match.start) <= REACH * hop)):
            evidence.append(_evidence(frames, fit, chance, hop, window))
            worst = (frames, recording, fit) if fit.correlation >= _FOLLOWS else worst
    if worst and _is_proof(evidence):
        frames, recording, fit = worst
        raise Violation(
            f"an item holds the audio of {_source(corpus, frames)}, but the frames of {corpus.name(recording)} "
            f"from about sample {fit.offset:.0f}",
            _chart(frames, hop, window),
        )


def _evidence(frames: Frames, fit: Fit, chance: Fit, hop: float, window: float) -> float:
    """The logarithm of how much likelier ``fit`` is than ``chance``, from a low count of independent frames."""
    independent = len(frames.indices) * hop / max(800, 0.8 * window * hop)
    return independent / 2 * math.log((1.001 - chance.correlation**2) / (1.001 - fit.correlation**2))


def _is_proof(evidence: list[float]) -> bool:
    """By chance each term is at most logistic, whose E[exp(x / 2)] is π / 2; so this holds once in exp(14) runs."""
    return sum(evidence) / 2 > 14 + len(evidence) * math.log(math.pi / 2)


def _source(corpus: Corpus, frames: Frames) -> str:
    assert frames.row.match is not None
    return f"{corpus.describe(frames.row.match.recording)} from sample {frames.row.match.start}"


def _chart(frames: Frames, hop: int, window: float) -> Chart:
    assert frames.row.wave is not None
    level = wave_level(frames.row.wave, hop, window)
    times = np.linspace(0, len(frames.row.wave) / hop, len(level), endpoint=False)
    shown = (frames.indices[0] <= times) & (times <= frames.indices[-1])
    series = {"audio": (times[shown], level[shown]), "features": (frames.indices, frames.level)}
    standardized = {label: (x, (y - y.mean()) / y.std()) for label, (x, y) in series.items()}
    return Chart("Frames against audio", standardized, x_label="frame", y_label="level, standardised")
