"""Randomness, judged by the crops and the augmentation that the dataset itself makes."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from audioref_conformance import laws
from audioref_conformance.kinds.data.data_path.habits import corpus_of
from audioref_conformance.kinds.data.data_path.matching import Match
from audioref_conformance.kinds.data.data_path.rows import Row
from audioref_conformance.kinds.data.pipeline.contract import KIND
from audioref_conformance.kinds.data.pipeline.runs import ONE_EPOCH, ONE_PROCESS, Run, habits, observe, runs, usual_run
from audioref_conformance.kinds.data.pipeline.traits import PipelineTrial
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, Violation

# What two streams are, and for each of some epochs the rows of the one and of the other.
Pair = tuple[str, list[tuple[list[Row], list[Row]]]]
# Of 36 or more fair draws with so many different values, two sets agree with a chance of 1e-7 at most.
_VARIED = 10
_DRAWS: dict[str, Callable[[Match], float]] = {
    "the generator that places the crops": lambda match: match.start if match.speed == 1 else 0,
    "the generator that sets the gain": lambda match: round(math.log(abs(match.gain or 1)), 2),
    "the generator that sets the speed": lambda match: round(match.speed, 2),
    "the generator of the added noise": lambda match: match.noise or 0,
}


def _values(rows: Iterable[Row], source: str) -> list[float]:
    return [_DRAWS[source](row.match) if row.match else 0 for row in rows]


def _random_sources(trial: PipelineTrial) -> list[str]:
    """Those that give one file different values. What follows from the file, such as a normalising gain, doesn't."""
    habits(trial).need_audio()
    rows = [row for run in runs(trial) for row in run.rows if row.match and not row.match.others]
    starts = sorted({row.match.start for row in rows if row.match})
    steps = [late - early for early, late in itertools.pairwise(starts)]
    if steps and min(steps) > rows[0].samples / 8:
        raise NotApplicable("it cuts each file into fixed windows")
    sources = []
    for source in _DRAWS:
        by_file = defaultdict(set)
        for row, value in zip(rows, _values(rows, source), strict=True):
            by_file[row.recording].add(value)
        if 2 * sum(len(values) > 1 for values in by_file.values()) > len(by_file):
            sources.append(source)
    return sources


def _expect_distinct(sources: list[str], pairs: Iterable[Pair]) -> None:
    compared = False
    for what, epochs in pairs:
        # Cut to the shorter in each epoch.
        both = [rows for one, other in epochs for rows in zip(one, other, strict=False)]
        for source in sources:
            draws, other_draws = (_values((rows[side] for rows in both), source) for side in (0, 1))
            if len(set(draws)) >= _VARIED:
                compared = True
                try:
                    laws.distinct_draws([(what, draws, other_draws)], source)
                except Violation as violation:
                    chart = Chart(what, {"the one": draws, "the other": other_draws}, "row", "draw", "points")
                    raise Violation(str(violation), chart) from None
    if not compared:
        raise NotApplicable("it makes no random crop, gain, speed or noise that can be measured")


@KIND.must()
def distinct_workers(trial: PipelineTrial) -> None:
    """Two workers of a rank draw different crops and augmentation.

    Each draw is used once for every worker, so there is that much less augmentation than there seems to be.
    """

    def pairs() -> Iterator[Pair]:
        for run in runs(trial, lambda layout: layout.workers > 1):
            for rank, epochs in enumerate(run.ranks):
                split = [epoch.by_worker(run.layout.workers) for epoch in epochs]
                yield f"rank {rank}'s workers 0 and 1", [(workers[0], workers[1]) for workers in split]

    _expect_distinct(_random_sources(trial), pairs())


@KIND.must(applies={"sharded": [True]})
def distinct_ranks(trial: PipelineTrial) -> None:
    """Two ranks draw different crops and augmentation.

    Each step has one rank's draws on every GPU, so there is that much less augmentation than there seems to be.
    """

    def pairs() -> Iterator[Pair]:
        # With workers first, since that is how most runs are made.
        for run in itertools.chain(
            runs(trial, lambda each: each.workers > 0), runs(trial, lambda each: not each.workers)
        ):
            for one, other in itertools.combinations(range(run.layout.ranks), 2):
                what = f"ranks {one} and {other}"
                what += "" if run.layout.workers else ", which repeat no draws when they have workers,"
                yield what, [(ranks[one].rows, ranks[other].rows) for ranks in run.epochs]

    _expect_distinct(_random_sources(trial), pairs())


@KIND.must(applies={"shuffles": [True]})
def distinct_epochs(trial: PipelineTrial) -> None:
    """Each epoch draws new crops and augmentation: they follow neither from a fixed seed nor from the file's index.

    The model meets the same few crops for ever, and the rest of each file never.
    """
    if len(usual_run(trial, ONE_PROCESS).epochs) < 2:
        raise NotApplicable(ONE_EPOCH)
    if not (sources := _random_sources(trial)):
        _expect_no_crop_fixed_by_index(trial, usual_run(trial, ONE_PROCESS))

    def pairs() -> Iterator[Pair]:
        for run in runs(trial):
            for early, late in itertools.combinations(range(len(run.epochs)), 2):
                yield f"epochs {early} and {late}", [(epochs[early].rows, epochs[late].rows) for epochs in run.ranks]

    _expect_distinct(sources, pairs())


def _expect_no_crop_fixed_by_index(trial: PipelineTrial, run: Run) -> None:
    """A crop that is the same each time may be chosen by the audio. Then it moves with the audio to another name."""

    def starts(run: Run) -> dict[int, int]:
        return {run.corpus.takes[row.match.recording].number: row.match.start for row in run.rows if row.match}

    before = starts(run)
    if len(set(before.values())) < _VARIED or not run.ended:
        return
    renamed = corpus_of(trial, [*run.corpus.takes[1:], run.corpus.takes[0]])
    after = starts(observe(trial, renamed, ONE_PROCESS, 1, False))
    if 2 * sum(after.get(number, start) != start for number, start in before.items()) > len(before):
        number, start = next(iter(before.items()))
        raise Violation(
            f"each file gets the same crop in every epoch, such as {run.corpus.name(number)} from sample {start}: "
            "the crop is drawn from the file's index or name alone"
        )
