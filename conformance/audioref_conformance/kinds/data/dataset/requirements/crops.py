"""Where crops fall."""

import itertools
from collections.abc import Iterator

from audioref_conformance.kinds.data.data_path.corpus import Corpus, Take, even_takes, other_rates
from audioref_conformance.kinds.data.data_path.habits import corpus_of
from audioref_conformance.kinds.data.data_path.matching import Match
from audioref_conformance.kinds.data.dataset.contract import KIND
from audioref_conformance.kinds.data.dataset.reading import (
    FILES,
    MANY_READS,
    build,
    habits,
    read,
    refusal,
    unusual_pass,
    usual_corpus,
    wander,
    wandering_pass,
)
from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, Violation

# Of so many fair crops, none falls in a given tenth of the range with a chance of 0.9^160, which is 5e-8.
_NEAR_AN_END = 0.1
_ENOUGH_CROPS = 160
_FEW_FILES = 4


@KIND.must(applies={"crops_anywhere": [True]})
def crops_reach_both_ends(trial: DatasetTrial) -> None:
    """Random crops come from all of a file: some begin in the first tenth of the possible starts, and some in the last.

    That holds for files at other rates too.

    The beginnings or the ends of the recordings are never trained on.
    """
    habits(trial).need_audio()
    _need_varied_crops(trial)
    trial.begin(f"{FILES} files of {habits(trial).samples} samples")
    _expect_both_ends(trial, usual_corpus(trial))
    for rate in other_rates(trial.traits.sample_rate)[:2] if trial.traits.resamples else []:
        corpus = corpus_of(trial, [Take(number, habits(trial).samples, rate) for number in range(_FEW_FILES)])
        trial.begin(f"{len(corpus)} files at {rate} Hz")
        seen = unusual_pass(trial, corpus)
        # Audio at the wrong speed is for keeps_pitch.
        if seen.read and not seen.errors and all(row.match and row.match.speed == 1 for row in seen.read):
            try:
                _expect_both_ends(trial, corpus)
            except NotApplicable as reason:
                trial.remark(f"at {rate} Hz, {reason}")


def _need_varied_crops(trial: DatasetTrial) -> None:
    samples = habits(trial).samples
    crops = [row.match for row in wandering_pass(trial).read if row.match and len(row.sounding) < 0.9 * samples]
    if any(crop.others for crop in crops):
        raise NotApplicable("it mixes or joins recordings")
    if not crops:
        raise NotApplicable("it doesn't crop")
    if len({(crop.recording, crop.start) for crop in crops}) == len({crop.recording for crop in crops}):
        raise NotApplicable("it makes the same crop of a file each time")


def _crops(trial: DatasetTrial, corpus: Corpus, most: int) -> Iterator[tuple[Match, float]]:
    """Each crop with the samples that it leaves after it, for as long as they are wanted."""
    stream = wander(build(trial, corpus.paths))
    for _ in range(most // FILES):
        for row in read(trial, corpus, stream, FILES).read:
            if row.match and not row.match.others:
                end = row.match.start + row.samples * row.match.speed
                yield row.match, corpus.takes[row.match.recording].samples - end


def _expect_both_ends(trial: DatasetTrial, corpus: Corpus) -> None:
    crops: dict[tuple[int, int], float] = {}
    reached = set()
    for crop, after in _crops(trial, corpus, MANY_READS):
        crops[crop.recording, crop.start] = after
        near = _NEAR_AN_END * (crop.start + after)
        reached |= {end for end, gap in (("start", crop.start), ("end", after)) if gap <= near}
        if len(reached) == 2:
            return
    starts = sorted({start for _, start in crops})
    if len(crops) < _ENOUGH_CROPS:
        raise NotApplicable(f"it makes only {len(crops)} different crops, which may be all that it is meant to")
    before, after = starts[0], min(crops.values())
    if abs(before - after) < _NEAR_AN_END * starts[-1]:
        raise NotApplicable("its crops keep to the middle of a file, which seems meant")
    # Crops on a grid may stop one step short.
    step = min(late - early for early, late in itertools.pairwise(starts))
    if max(before, after) > step + _NEAR_AN_END * (starts[-1] + after):
        samples = corpus.takes[0].samples
        series = {"crops": [start for _, start in crops], "last possible": [starts[-1] + after] * len(crops)}
        raise Violation(
            f"{len(crops)} crops of files of {samples} samples all lie between samples {before} and "
            f"{samples - after:.0f}: {(max(0, before) + max(0, after)) / samples:.0%} of each file is never read",
            Chart("Where crops begin", series, "read", "sample", "points"),
        )


@KIND.must()
def exact_fit(trial: DatasetTrial) -> None:
    """A file that is just as long as a crop, or one sample or frame longer, is read if shorter and longer ones are.

    A random start is drawn from an empty range, and the run dies at the first such file, perhaps hours in.
    """
    crop = habits(trial).crop
    if crop is None or crop < trial.traits.shortest * trial.traits.sample_rate:
        raise NotApplicable("it makes no crop of a fixed length that a file may have")
    shorter = unusual_pass(trial, corpus_of(trial, even_takes(_FEW_FILES, crop * 3 // 4)))
    if shorter.errors:
        raise NotApplicable(f"it refuses files that are shorter than a crop ({refusal(shorter.errors[0])})")
    for extra in dict.fromkeys([0, 1, trial.traits.hop_length or 1]):
        corpus = corpus_of(trial, [*even_takes(2, habits(trial).samples), Take(2, crop + extra)])
        trial.begin(f"a file of {crop + extra} samples, where a crop has {crop}")
        if errors := unusual_pass(trial, corpus).errors:
            raise errors[0]
