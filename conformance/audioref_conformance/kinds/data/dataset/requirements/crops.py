"""Where crops fall."""

import itertools

from audioref_conformance.kinds.data.dataset.contract import KIND
from audioref_conformance.kinds.data.dataset.driver import (
    FILES,
    MANY_READS,
    build,
    item_format,
    read,
    refusal,
    unusual_pass,
    usual_corpus,
    wander,
    wandering_pass,
)
from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.data.file_items import crops
from audioref_conformance.kinds.toolkit import NotApplicable
from audioref_conformance.traces.corpus.files import Corpus, Take, corpus_of, even_takes, other_rates

_FEW_FILES = 4


@KIND.must(applies={"crops_anywhere": [True]})
@crops.REACH_BOTH_ENDS
def crops_reach_both_ends(trial: DatasetTrial) -> None:
    """That holds for files at other rates too."""
    crops.need_varied_crops(usual_corpus(trial), wandering_pass(trial).read)
    trial.begin(f"{FILES} files of {item_format(trial).samples} samples")
    _expect_both_ends(trial, usual_corpus(trial))
    for rate in other_rates(trial.traits.sample_rate)[:2] if trial.traits.resamples else []:
        corpus = corpus_of(trial, [Take(number, item_format(trial).samples, rate) for number in range(_FEW_FILES)])
        trial.begin(f"{len(corpus)} files at {rate} Hz")
        seen = unusual_pass(trial, corpus)
        # Audio at the wrong speed is for keeps_pitch.
        if seen.read and not seen.errors and all(row.match and row.match.speed == 1 for row in seen.read):
            try:
                _expect_both_ends(trial, corpus)
            except NotApplicable as reason:
                trial.remark(f"at {rate} Hz, {reason}")


def _expect_both_ends(trial: DatasetTrial, corpus: Corpus) -> None:
    stream = wander(build(trial, corpus.paths))
    passes = (read(trial, corpus, stream, FILES).read for _ in range(MANY_READS // FILES))
    crops.expect_both_ends(corpus, itertools.chain.from_iterable(passes))


@KIND.must()
def exact_fit(trial: DatasetTrial) -> None:
    """A file that is just as long as a crop, or one sample or frame longer, is read if shorter and longer ones are.

    A random start is drawn from an empty range, and the run dies at the first such file, perhaps hours in.
    """
    crop = item_format(trial).crop
    if crop is None or crop < trial.traits.shortest * trial.traits.sample_rate:
        raise NotApplicable("it makes no crop of a fixed length that a file may have")
    shorter = unusual_pass(trial, corpus_of(trial, even_takes(_FEW_FILES, crop * 3 // 4)))
    if shorter.errors:
        raise NotApplicable(f"it refuses files that are shorter than a crop ({refusal(shorter.errors[0])})")
    for extra in dict.fromkeys([0, 1, trial.traits.hop_length or 1]):
        corpus = corpus_of(trial, [*even_takes(2, item_format(trial).samples), Take(2, crop + extra)])
        trial.begin(f"a file of {crop + extra} samples, where a crop has {crop}")
        if errors := unusual_pass(trial, corpus).errors:
            raise errors[0]
