"""The order of an epoch."""

import itertools
import math
import os
from collections.abc import Iterator

from audioref_conformance import laws
from audioref_conformance.kinds.data.data_path.corpus import even_takes
from audioref_conformance.kinds.data.data_path.habits import corpus_of
from audioref_conformance.kinds.data.pipeline.contract import KIND
from audioref_conformance.kinds.data.pipeline.runs import (
    ONE_EPOCH,
    ONE_PROCESS,
    Epoch,
    Run,
    habits,
    observe,
    runs,
    usual_run,
)
from audioref_conformance.kinds.data.pipeline.traits import PipelineTrial
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, Violation, brief, expect

# With so few files, a buffer of 8 leaves a correlation of 0.6.
_STRONG_CORRELATION = 0.5


def _batches(epoch: Epoch) -> list[list[int]]:
    """Each sorted, since a collater may sort its rows."""
    return [sorted(row.recording for row in batch if row.recording is not None) for batch in epoch.batches]


def _order(epoch: Epoch) -> list[int]:
    return list(itertools.chain(*_batches(epoch)))


def _is_scattered(epoch: Epoch) -> bool:
    """Whether single files have been shuffled. In order, or by whole shards, neighbours lie a few fixed steps apart."""
    steps = {late - early for batch in _batches(epoch) for early, late in itertools.pairwise(batch)}
    return len(steps) >= 8


def _need_epochs(trial: PipelineTrial) -> Run:
    run = usual_run(trial, ONE_PROCESS)
    if len(run.epochs) < 2:
        raise NotApplicable(ONE_EPOCH)
    if len(set(_order(run.ranks[0][0]))) < 6:
        raise NotApplicable("too few of its rows can be traced to a file")
    return run


def _many_epochs(trial: PipelineTrial, run: Run) -> Run:
    """A few shards come in the same order now and then. Only this many epochs tell that from a frozen shuffle."""
    trial.step(f"{laws.CORRELATED_EPOCHS} epochs")
    return observe(trial, run.corpus, run.layout, laws.CORRELATED_EPOCHS, False)


@KIND.must(applies={"shuffles": [True]})
def reshuffles(trial: PipelineTrial) -> None:
    """Each epoch has an order of its own, on any number of ranks and workers.

    The model meets the same batches in the same order for ever, and with `drop_last` never sees the same last items.
    """
    _need_epochs(trial)
    for run in runs(trial):
        orders = [[_batches(epoch) for epoch in ranks] for ranks in run.epochs]
        if len(orders) < 2:
            continue
        # So many files, shuffled one by one, never come in the same order twice.
        if not (run.is_stream and orders[-1] == orders[-2]) and any(map(_is_scattered, run.epochs[0])):
            _expect_new_orders(run, range(len(orders)))
        elif orders[-1] == orders[-2]:
            _expect_some_new_order(trial, run)


def _expect_new_orders(run: Run, epochs: range) -> None:
    try:
        laws.reshuffles([[_batches(epoch) for epoch in run.epochs[number]] for number in epochs])
    except Violation as violation:
        series = {f"epoch {number}": _order(run.ranks[0][number]) for number in epochs[:3]}
        raise Violation(str(violation), Chart("Rank 0's files", series, "position", "file", "points")) from None


def _expect_some_new_order(trial: PipelineTrial, run: Run) -> None:
    if not (run.is_stream and not any(map(_is_scattered, run.epochs[0]))):
        _expect_new_orders(run, range(len(run.epochs)))
    longer = _many_epochs(trial, run)
    orders = [[_batches(epoch) for epoch in ranks] for ranks in longer.epochs[1:]]
    if all(order == orders[0] for order in orders):
        if run.layout != ONE_PROCESS and _is_one_shard_each(longer):
            trial.remark(f"with {run.layout}, each stream may have only one shard, and so nothing to shuffle")
        else:
            _expect_new_orders(longer, range(1, len(longer.epochs)))


def _is_one_shard_each(run: Run) -> bool:
    streams = [rows for epochs in run.ranks for rows in epochs[0].by_worker(run.layout.workers)]
    files = [[row.recording or 0 for row in rows] for rows in streams]
    return all(len({late - early for early, late in itertools.pairwise(each)}) <= 1 for each in files)


@KIND.must(applies={"shuffles": [True]})
def decorrelates(trial: PipelineTrial) -> None:
    """A file's place in one epoch doesn't predict its place in the next, as when a buffer hides a frozen shard order.

    Every epoch goes through the speakers or the sites in the same order, so the model always ends on the same ones.
    """
    run = _need_epochs(trial)
    if _batches(run.ranks[0][-1]) == _batches(run.ranks[0][-2]) and not run.is_stream:
        raise NotApplicable("its epochs are the same, which is for pipeline.reshuffles")
    if len(set(order := _order(run.ranks[0][0]))) < len(order) - len(run.ranks[0][0].batches[0]):
        raise NotApplicable("files come several times in an epoch")

    def orders(epochs: list[Epoch]) -> Iterator[list[int]]:
        yield from map(_order, epochs)
        yield from map(_order, _many_epochs(trial, run).ranks[0][len(epochs) :])

    try:
        laws.decorrelates(orders(run.ranks[0]), strong=_STRONG_CORRELATION)
    except Violation:
        # The adapter may have put all the files in one shard.
        if _follows_the_paths(trial, run):
            raise NotApplicable("it shuffles only locally, and otherwise follows the order of `paths`") from None
        raise


def _follows_the_paths(trial: PipelineTrial, run: Run) -> bool:
    """A frozen shuffle of a dozen shards often resembles their order by chance, but not with more files as well."""
    trend = _trend(run)
    if abs(trend) < _STRONG_CORRELATION:
        return False
    larger = corpus_of(trial, even_takes(3 * len(run.corpus), habits(trial).samples))
    trial.step(f"{len(larger)} files")
    return math.copysign(1, trend) * _trend(observe(trial, larger, ONE_PROCESS, 1, False)) >= _STRONG_CORRELATION


def _trend(run: Run) -> float:
    """The correlation between a file's place in `paths` and its place in the first epoch."""
    return laws.correlation(list(enumerate(_order(run.ranks[0][0]))))


@KIND.must(applies={"shuffles": [False]})
def ordered(trial: PipelineTrial) -> None:
    """One that doesn't shuffle reads the same order in every epoch, and each rank keeps the order of the files.

    A corpus that is sorted by length is batched with much padding, and outputs can't be matched to their files.
    """
    alone = usual_run(trial, ONE_PROCESS)
    if any(row.recording is None for row in alone.rows):
        raise NotApplicable("some of its rows can't be traced to a file")
    for run in runs(trial):
        for rank, (first, *later) in enumerate(run.ranks):
            for number, epoch in enumerate(later if run.ended else [], 1):
                found = f"rank {rank} reads {brief(_order(first))} in epoch 0 and {brief(_order(epoch))} in {number}"
                expect(_order(epoch) == _order(first), found)
        if run.ended:
            _expect_kept_order(trial, run)


def _expect_kept_order(trial: PipelineTrial, run: Run) -> None:
    listed = [run.corpus.named_in(name) for name in os.listdir(run.corpus.folder) if name.endswith(run.corpus.suffix)]
    shares = [_order(epochs[0]) for epochs in run.ranks]
    as_listed = [
        [place for batch in _batches(epochs[0]) for place in sorted(map(listed.index, batch))] for epochs in run.ranks
    ]
    # A stream's shards may be dealt from the files in turn, and its workers take turns too.
    streams = 1 if not run.is_stream else max(1, len(shares[0]) // 3)
    try:
        laws.ordered(as_listed, trial.traits.tail != "exact", streams)
    except Violation:
        laws.ordered(shares, trial.traits.tail != "exact", streams)
