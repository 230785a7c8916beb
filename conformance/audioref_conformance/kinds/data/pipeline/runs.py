"""Reads a pipeline's epochs on each layout of ranks and workers, once for all the requirements."""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from audioref_conformance.kinds.data.data_path.corpus import Corpus, Take, even_takes, other_rates
from audioref_conformance.kinds.data.data_path.habits import Habits, corpus_of, shared, study
from audioref_conformance.kinds.data.data_path.rows import Fields, Row
from audioref_conformance.kinds.data.pipeline.script import Script, batch_size
from audioref_conformance.kinds.data.pipeline.traits import PipelineTrial

T = TypeVar("T")
EPOCHS = 3
ONE_EPOCH = "it has only one epoch: it is an iterator, or it never ends and takes no set_epoch"
_STEPS = 12
# Leaves room for several items of each file, and for workers that each read all the files.
_MOST_ROWS_PER_FILE = 8
_SECONDS_FOR_AN_EPOCH = 10


class Layout(NamedTuple):
    ranks: int
    workers: int

    def __str__(self) -> str:
        return f"world_size={self.ranks}, num_workers={self.workers}"


ONE_PROCESS = Layout(1, 0)
# Those without workers come first, so that workers are forked from a process that has done its imports.
_LAYOUTS = {
    "quick": [ONE_PROCESS, Layout(3, 0), Layout(2, 2)],
    "default": [ONE_PROCESS, Layout(3, 0), Layout(2, 0), Layout(2, 2), Layout(1, 2)],
    "thorough": [ONE_PROCESS, Layout(3, 0), Layout(2, 0), Layout(2, 2), Layout(1, 2), Layout(3, 2)],
}


@dataclass(frozen=True)
class Epoch:
    """One rank's batches. ``ended`` is False if the reading stopped first, as it does on an endless stream."""

    batches: list[list[Row]]
    ended: bool

    @property
    def rows(self) -> list[Row]:
        return list(itertools.chain(*self.batches))

    def by_worker(self, workers: int) -> list[list[Row]]:
        """The rows that each worker made. A DataLoader takes their batches in turn."""
        turns = max(1, workers)
        return [list(itertools.chain(*self.batches[worker::turns])) for worker in range(turns)]


@dataclass(frozen=True)
class Run:
    """``ranks`` holds each rank's epochs. There is only one of an iterator, or of a stream that lasts a whole run."""

    layout: Layout
    corpus: Corpus
    ranks: list[list[Epoch]]
    is_stream: bool

    @property
    def epochs(self) -> list[tuple[Epoch, ...]]:
        """For each epoch, what each rank read."""
        return list(zip(*self.ranks, strict=False))

    @property
    def rows(self) -> list[Row]:
        return [row for epochs in self.ranks for epoch in epochs for row in epoch.rows]

    @property
    def ended(self) -> bool:
        return all(epoch.ended for epochs in self.ranks for epoch in epochs)


@shared
def habits(trial: PipelineTrial) -> Habits:
    def sample(corpus: Corpus) -> list[Any]:
        return list(itertools.islice(Script(trial, corpus.paths, workers=0).batches(0), 2))

    traits = trial.traits
    declared = Fields(True, traits.audio, traits.name, features=traits.features, lengths=traits.lengths)
    return study(trial, sample, file_count(trial, ONE_PROCESS), declared)


def file_count(trial: PipelineTrial, layout: Layout) -> int:
    """One over or one under whole batches on each rank: uneven shares show in one, or with `drop_last` in the other."""
    return _STEPS * batch_size(trial) + (-1 if layout.ranks == 3 or layout == (2, 0) else 1)


def even_corpus(trial: PipelineTrial, layout: Layout) -> Corpus:
    """Files of one length, so that equal random draws give equal crops, and no filter or bucket parts them."""
    return corpus_of(trial, even_takes(file_count(trial, layout), habits(trial).samples))


@shared
def varied_corpus(trial: PipelineTrial) -> Corpus:
    """Files of many lengths, in no order: as varied in length, and in rate, as the subject accepts."""
    traits, samples, count = trial.traits, habits(trial).samples, file_count(trial, ONE_PROCESS)
    rates = [None, None, *other_rates(traits.sample_rate)[:2]]
    for shortest, is_mixed in itertools.product((0.1, 0.6), (True, False) if traits.resamples else (False,)):
        least = max(shortest * samples, traits.shortest * traits.sample_rate)
        sizes = np.random.default_rng(0).permutation(np.geomspace(least, samples, count)).astype(int).tolist()
        takes = [Take(n, size, rates[n % len(rates)] if is_mixed else None) for n, size in enumerate(sizes)]
        corpus = corpus_of(trial, takes)
        trial.begin(f"{count} files of many lengths{' and rates' if is_mixed else ''}")
        with contextlib.suppress(Exception):  # A refusal of short files or of other rates is for the kind `dataset`.
            if len(observe(trial, corpus, ONE_PROCESS, 1, True).rows) >= count / 2:
                return corpus
    return even_corpus(trial, ONE_PROCESS)


def runs(trial: PipelineTrial, wanted: Callable[[Layout], bool] = lambda layout: True) -> Iterator[Run]:
    """The profile's layouts in turn, each begun as an example."""
    layouts = _LAYOUTS[trial.profile] if trial.traits.sharded else [ONE_PROCESS, Layout(1, 2)]
    for layout in filter(wanted, layouts):
        yield usual_run(trial, layout)


def usual_run(trial: PipelineTrial, layout: Layout) -> Run:
    corpus = even_corpus(trial, layout)
    trial.begin(f"{len(corpus)} files, batch_size={batch_size(trial)}, {layout}")
    return observe(trial, corpus, layout, EPOCHS, False)


@shared
def observe(trial: PipelineTrial, corpus: Corpus, layout: Layout, epochs: int, keep: bool) -> Run:
    """With ``keep``, the rows hold their waves, features and lengths."""
    results = on_each_rank(trial, corpus.paths, layout, _read_epochs, corpus, habits(trial).fields, epochs, keep)
    return Run(layout, corpus, [read for read, _ in results], results[0][1])


def on_each_rank(trial: PipelineTrial, paths: list[str], layout: Layout, use: Callable[..., T], *args: Any) -> list[T]:
    """``use(script, *args)`` for each rank. Several are real processes in a process group."""
    if layout.ranks == 1:
        return [use(Script(trial, paths, layout.workers), *args)]
    turns = Path(tempfile.mkdtemp(prefix="turns-"))
    return trial.on_ranks(_as_rank, layout.ranks, paths, layout.workers, turns, use, args)


def _as_rank(trial: PipelineTrial, paths: list[str], workers: int, turns: Path, use: Callable[..., T], args: Any) -> T:
    return use(Script(trial, paths, workers, turns), *args)


def _read_epochs(script: Script, corpus: Corpus, fields: Fields, epochs: int, keep: bool) -> tuple[list[Epoch], bool]:
    trial, example = script.trial, script.trial.example
    read: list[Epoch] = []
    for epoch in range(1 if script.is_spent_by_one_epoch else epochs):
        trial.step(f"epoch {epoch}")
        # An epoch that has outrun the limit once isn't worth as much again.
        room = len(corpus) * (_MOST_ROWS_PER_FILE if all(each.ended for each in read) else 1)
        read.append(_read_epoch(script.batches(epoch), corpus, fields, room // trial.world_size, keep))
        trial.example = example
        # Training never starts such a stream again, so it may then repeat itself, or be spent.
        if not read[0].ended and (script.is_meant_for_one_pass(len(corpus)) or not read[-1].batches):
            return read[:1], script.is_stream
    return read, script.is_stream


def _read_epoch(stream: Iterator[Any], corpus: Corpus, fields: Fields, most_rows: int, keep: bool) -> Epoch:
    batches: list[list[Row]] = []
    deadline = time.monotonic() + _SECONDS_FOR_AN_EPOCH
    for batch in stream:
        batches.append(fields.rows(corpus, batch, keep))
        if sum(len(rows) or 1 for rows in batches) > most_rows or time.monotonic() > deadline:
            return Epoch(batches, ended=False)
    return Epoch(batches, ended=True)
