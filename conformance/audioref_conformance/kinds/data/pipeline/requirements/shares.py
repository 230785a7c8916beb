"""How the files are shared out over ranks and workers."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator

from audioref_conformance import laws
from audioref_conformance.kinds.data.data_path.rows import Row
from audioref_conformance.kinds.data.pipeline.contract import KIND
from audioref_conformance.kinds.data.pipeline.runs import (
    ONE_PROCESS,
    Epoch,
    Layout,
    Run,
    observe,
    runs,
    usual_run,
    varied_corpus,
)
from audioref_conformance.kinds.data.pipeline.traits import PipelineTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation

Identify = Callable[[Row], Hashable]
# Two fair draws of so many files, out of 47 or more, agree with a chance of 1e-20.
_TELLING_ROWS = 12


def _identity(trial: PipelineTrial) -> Identify:
    """What stands for an item: its file, or its place in it too. Not applicable unless an epoch reads each once."""
    run = usual_run(trial, ONE_PROCESS)
    if trial.traits.once_per_epoch is False:
        raise NotApplicable("the subject declares once_per_epoch=False")
    if any(row.recording is None for row in run.rows):
        raise NotApplicable("some rows are mixed, or can't be traced to a file; declare `name` if batches hold one")
    if not run.ended:
        raise NotApplicable(f"on one process an epoch over {len(run.corpus)} files went on past {len(run.rows)} rows")
    rows = run.ranks[0][0].rows
    for identify in (_file, _window):
        has_few_repeats = len(rows) - len(set(map(identify, rows))) < _batch_size(run)
        is_steady = len(set(map(identify, run.rows))) < len(rows) + _batch_size(run)
        if has_few_repeats and (identify is _file or is_steady):
            return identify
    if trial.traits.once_per_epoch:
        return _file
    raise NotApplicable("even one process repeats files, as if it drew them at random; if not, declare once_per_epoch")


def _file(row: Row) -> Hashable:
    return row.recording


def _window(row: Row) -> Hashable:
    return row.recording, row.match.start if row.match else 0


def _batch_size(run: Run) -> int:
    """As observed, since some pipelines batch by duration."""
    return max((len(batch) for epochs in run.ranks for epoch in epochs for batch in epoch.batches), default=1)


def _tail(run: Run, ranks: tuple[Epoch, ...], items: int) -> int:
    """How many items a tail may repeat or leave out: under a batch for each stream of batches."""
    streams = run.layout.ranks * (max(1, run.layout.workers) if run.is_stream else 1)
    allowed = streams * _batch_size(run) - 1
    # A stream may even its ranks out by whole shards.
    is_evened = run.is_stream and run.layout.ranks > 1 and len({len(epoch.batches) for epoch in ranks}) == 1
    return max(allowed, items // 3) if is_evened else allowed


def _shares(trial: PipelineTrial) -> Iterator[tuple[list[list[Hashable]], list[Hashable], int, str]]:
    """For each layout and epoch: each rank's items, all the items, the tail's allowance, and a note."""
    identify, alone = _identity(trial), usual_run(trial, ONE_PROCESS)
    windows = {_window(row) for row in alone.rows}
    for run in runs(trial):
        if any(row.recording is None for row in run.rows):
            trial.remark(f"with {run.layout}, some rows can't be traced to a file")
            continue
        files: list[Hashable] = list(range(len(run.corpus)))
        items = files if identify is _file else [each for each in windows if each[0] in files]  # type: ignore[index]
        for number, ranks in enumerate(run.epochs):
            shares = [[identify(row) for row in epoch.rows] for epoch in ranks]
            tail = _tail(run, ranks, len(items))
            yield shares, items, tail, f"in epoch {number}, where a tail has at most {tail}"


@KIND.must()
def disjoint(trial: PipelineTrial) -> None:
    """Within an epoch no item is read twice, by one rank or worker or by two, beyond what a padded tail needs.

    Where files are drawn at random or without end, no two ranks or workers give the same files in the same order.

    Ranks that share items compute the same gradients, so more GPUs buy less data than they seem to.
    """
    try:
        _identity(trial)
    except NotApplicable as reason:
        for run in runs(trial, lambda layout: layout != ONE_PROCESS):
            _expect_no_twins(run)
        raise NotApplicable(f"{reason}. No two ranks or workers give the same files in the same order") from None
    for shares, _, tail, note in _shares(trial):
        if trial.traits.tail == "pad":
            laws.disjoint(shares, tail, note=note)
        else:
            # Under a loader that drops its last batch, DistributedSampler still pads the shares.
            allowed = len(shares) - 1 if trial.traits.tail == "drop" else 0
            laws.disjoint(shares, allowed, note=f"with tail={trial.traits.tail!r}")


def _expect_no_twins(run: Run) -> None:
    streams = {
        f"rank {rank}" + (f"'s worker {worker}" if run.layout.workers else ""): [row.recording for row in rows]
        for rank, epochs in enumerate(run.ranks)
        for worker, rows in enumerate(epochs[0].by_worker(run.layout.workers))
    }
    for (one, files), (other, other_files) in itertools.combinations(streams.items(), 2):
        count = min(len(files), len(other_files))
        counts = Counter(files[:count])
        # Streams that share out the windows of each file go through the files alike.
        is_varied = len(list(itertools.groupby(files[:count]))) > 0.75 * count and len(counts) >= _TELLING_ROWS // 2
        if count >= _TELLING_ROWS and is_varied and None not in counts and files[:count] == other_files[:count]:
            raise Violation(f"{one} and {other} give the same {count} files in the same order: {files[:12]}")


@KIND.must()
def covers(trial: PipelineTrial) -> None:
    """An epoch reads every file, but for a tail: under a batch for each rank, or for each worker of a stream.

    A stream whose ranks take equal steps may leave out a third, since it has only whole shards to give.

    Part of the corpus is never trained on, or never evaluated.
    """
    for shares, items, tail, note in _shares(trial):
        laws.covers(shares, items, tail + math.ceil(trial.traits.held_out * len(items)), note=note)


@KIND.must(applies={"tail": ["pad", "drop"], "sharded": [True]})
def equal_steps(trial: PipelineTrial) -> None:
    """Every rank gets the same number of batches in an epoch, also where the files differ in length.

    Ranks that take different numbers of steps hang in the last all-reduce.
    """
    judged = [run for run in runs(trial, lambda layout: layout.ranks > 1) if _expect_equal_steps(run)]
    if not judged:
        raise NotApplicable("its epochs don't end")
    corpus, layout = varied_corpus(trial), Layout(2, 0)
    trial.begin(f"{len(corpus)} files of many lengths, {layout}")
    _expect_equal_steps(observe(trial, corpus, layout, 2, False))


def _expect_equal_steps(run: Run) -> bool:
    """Whether any epoch ended, and so could be judged."""
    ended = [ranks for ranks in run.epochs if all(epoch.ended for epoch in ranks)]
    for ranks in ended:
        laws.equal_steps([epoch.batches for epoch in ranks])
    return bool(ended)
