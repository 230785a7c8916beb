"""Compares the features of one sound that is stored at several rates, for items that hold no audio."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from audioref_conformance import laws
from audioref_conformance.kinds.data.dataset.driver import build, item_format, read, refusal, wander
from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, Violation
from audioref_conformance.traces.corpus.files import COMMON_RATES, Take, corpus_of
from audioref_conformance.traces.corpus.frames import as_matrix, changing, heard_frames, masks

_FIRST_READS, _READS = 8, 48
# If augmentation made the odd ones, 20 would all fall among one 48 of the 96 reads with a chance of 8e-8. Five
# more for each that falls among the other 48 keep it below that.
_PROOF = 20
# The made sound has two tones and a band of noise in the lower bands. Moved by a tenth, they correlate far less.
_ALIKE = 0.85


class _Look(NamedTuple):
    """An item's frames, without padding; and its mean in each of the lower bands, or NaN where it is masked."""

    frames: int
    spectrum: np.ndarray | None


def expect_frames_ignore_rate(trial: DatasetTrial) -> None:
    rate, samples = trial.traits.sample_rate, item_format(trial).samples
    # Files at lower rates lack the upper bands, which may change all of the features, as it does a cepstrum.
    higher = [other for other in COMMON_RATES if 1.3 * rate <= other <= 3 * rate] or [2 * rate]
    usual_takes = [Take(0, samples)] * 4
    other_takes = [Take(0, samples, other) for other in (higher[-1], higher[0]) * 2]
    for reads in (_FIRST_READS, _READS):
        usual, others = (_looks(trial, takes, reads) for takes in (usual_takes, other_takes))
        odd = [look for look in others if _is_odd(look, usual)]
        if not odd:
            break
    odd_anyway = sum(_is_odd(look, usual[:at] + usual[at + 1 :]) for at, look in enumerate(usual))
    if len(odd) >= _PROOF + 5 * odd_anyway:
        trial.begin(f"one sound of {samples / rate:.3g} s, stored at {rate}, {higher[0]} and {higher[-1]} Hz")
        raise _violation(rate, usual[0], odd[0])
    if odd:
        raise NotApplicable("it gives no audio, and its features vary too much from read to read to be compared")
    shorter = _looks(trial, [Take(0, samples * 7 // 10)] * 4, _FIRST_READS)
    if usual[0].spectrum is None and not any(_has_other_length(look, usual) for look in shorter):
        raise NotApplicable("it gives no audio, and neither the number of its frames nor their spectrum shows a rate")


def _looks(trial: DatasetTrial, takes: Sequence[Take], reads: int) -> list[_Look]:
    corpus = corpus_of(trial, takes)
    trial.begin(f"one sound, stored at {[take.rate or corpus.rate for take in takes]} Hz")
    try:
        rows = read(trial, corpus, wander(build(trial, corpus.paths)), reads).read
    except Exception as error:
        raise NotApplicable(f"it gives no audio, and refuses some of these files ({refusal(error)})") from None
    matrices = (as_matrix(row.features, item_format(trial).fields.layout) for row in rows)
    looks = [_look(matrix) for matrix in matrices if matrix is not None and np.isfinite(matrix).all()]
    if len(looks) < reads:
        raise NotApplicable("it gives no audio, and leaves out some of these files")
    return looks


def _look(matrix: np.ndarray) -> _Look:
    lower = matrix[: len(matrix) // 2, heard_frames(matrix)]
    if min(lower.shape) < 8:
        return _Look(len(changing(matrix)), None)
    lower = np.log(lower + 1e-4 * lower.max() + 1e-30) if matrix.min() >= 0 else lower
    spectrum = lower.mean(1)
    # Where each band is normalised over time, the means say nothing.
    has_shape = spectrum.std() > lower.std(1).mean() / 2
    masked = masks(matrix)[1]
    spectrum[masked[masked < len(spectrum)]] = np.nan
    return _Look(len(changing(matrix)), spectrum if has_shape else None)


def _is_odd(look: _Look, usual: list[_Look]) -> bool:
    return _has_other_length(look, usual) or not any(_have_one_spectrum(look, each) for each in usual)


def _has_other_length(look: _Look, usual: list[_Look]) -> bool:
    counts = [each.frames for each in usual]
    return not min(counts) / 1.2 <= look.frames <= max(counts) * 1.2


def _have_one_spectrum(one: _Look, other: _Look) -> bool:
    if one.spectrum is None or other.spectrum is None or len(one.spectrum) != len(other.spectrum):
        # With the layout mistaken, it is the bands that follow the length.
        return one.spectrum is None or other.spectrum is None or abs(len(one.spectrum) / len(other.spectrum) - 1) < 0.2
    both = [(a, b) for a, b in zip(one.spectrum, other.spectrum, strict=True) if np.isfinite(a + b)]
    return len(both) < 8 or laws.correlation(both) >= _ALIKE


def _violation(rate: int, usual: _Look, odd: _Look) -> Violation:
    cause = "the features are made at each file's own rate"
    if _has_other_length(odd, [usual]) or usual.spectrum is None or odd.spectrum is None:
        return Violation(
            f"{cause}: one sound gives {usual.frames} frames at {rate} Hz, but {odd.frames} at a higher rate"
        )
    series = {f"stored at {rate} Hz": usual.spectrum, "stored at a higher rate": odd.spectrum}
    bands = [int(np.nanargmax(spectrum)) for spectrum in series.values()]
    found = f"one sound is loudest in band {bands[0]} at {rate} Hz, but in band {bands[1]} at a higher rate"
    return Violation(f"{cause}: {found}", Chart("The spectrum of one sound", series, "band", "mean over time"))
