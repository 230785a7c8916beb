"""Puts a pipeline in the training loop: its data are the files of a made corpus, and its rows are traced to them."""

import contextlib
import itertools
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from audioref_conformance.kinds.data.file_items.first_look import ItemFormat, find_format
from audioref_conformance.kinds.data.file_items.rows import Crop, Fields, FileRow
from audioref_conformance.kinds.data.pipeline.traits import PipelineTrial
from audioref_conformance.kinds.data.training_loop.driver import Loop
from audioref_conformance.kinds.toolkit import NotApplicable
from audioref_conformance.traces import Epoch, Row, Source, Trace
from audioref_conformance.traces.cache import remembered
from audioref_conformance.traces.corpus.files import Corpus, Take, corpus_of, even_takes, other_rates
from audioref_conformance.traces.loop import Layout
from audioref_conformance.traces.recording import Data, Setup, on_each_rank

_STEPS = 12


@dataclass(frozen=True)
class Files:
    """With ``keep``, the rows hold their waves, features and lengths."""

    corpus: Corpus
    fields: Fields
    keep: bool = False

    def __len__(self) -> int:
        return len(self.corpus)

    def for_adapter(self) -> list[str]:
        return self.corpus.paths

    def rows(self, batch: Any) -> list[FileRow]:
        return self.fields.rows(self.corpus, batch, self.keep)


def file_rows(rows: Iterable[Row]) -> list[FileRow]:
    return cast(list[FileRow], list(rows))


def corpus_in(setup: Setup) -> Corpus:
    return cast(Files, setup.data).corpus


class PipelineLoop(Loop):
    in_process_group = True

    def __init__(self, trial: PipelineTrial) -> None:
        super().__init__(trial)
        self.held_out = trial.traits.held_out

    def data(self, size: int) -> Files:
        """Files of one length, so that equal random draws give equal crops, and no filter or bucket parts them."""
        return self.files(even_takes(size, item_format(self.trial).samples))

    def files(self, takes: Iterable[Take], keep: bool = False) -> Files:
        return Files(corpus_of(self.trial, takes), item_format(self.trial).fields, keep)

    def usual_size(self, layout: Layout) -> int:
        # One over or one under whole batches on each rank: uneven shares show in one, or with drop_last in the other.
        steps = max(_STEPS, 3 * layout.ranks * layout.workers, _STEPS * self.traits.shard_size // self.batch_size)
        return steps * self.batch_size + (-1 if layout.ranks == 3 or layout == (2, 0) else 1)

    def listings(self, data: Data) -> list[Callable[[int], int]]:
        """An adapter may list the folder, which gives the files in no particular order."""
        corpus = cast(Files, data).corpus
        names = [name for name in os.listdir(corpus.folder) if name.endswith(corpus.suffix)]
        return [int, [corpus.named_in(name) for name in names].index]

    def why_items_repeat(self) -> str:
        declared, trace = self.trial.traits.once_per_epoch, self.trace(self.plainest)
        if declared is False:
            return "the subject declares once_per_epoch=False"
        if any(row.item is None for row in trace.rows):
            return "some rows are mixed, or can't be traced to a file; declare `name` if batches hold one"
        if not trace.ended:
            return f"on one process an epoch over {len(trace.items)} files went on past {len(trace.rows)} rows"
        items = trace.ranks[0][0].items
        if declared or len(items) - len(set(items)) < trace.largest_batch or _windows(trace):
            return ""
        return "even one process repeats files, as if it drew them at random; if not, declare once_per_epoch"

    def by_item(self, trace: Trace) -> Trace:
        example = self.trial.example
        windows = _windows(self.trace(self.plainest))
        shard_size = self.traits.shard_size if "shard_size" in self.trial.subject.declared else self._shard_size(trace)
        self.trial.begin(example)
        if any(row.item is None for row in trace.rows):
            raise NotApplicable(f"with {Layout(len(trace.ranks), trace.workers)}, some rows can't be traced to a file")
        if windows:
            shard_size *= len(windows) // len(self.plainest.data)
            trace = _with_rows(trace, lambda row: Row(_window(row)))
            trace = replace(trace, items=[window for window in windows if window[0] in trace.items])
        return replace(trace, shard_size=max(1, shard_size))

    def _shard_size(self, trace: Trace) -> int:
        """A stream whose ranks take equal steps may have evened them by whole shards: files that no run parts."""
        is_evened = all(len({len(epoch.batches) for epoch in ranks}) == 1 for ranks in trace.epochs)
        if not (trace.is_stream and len(trace.ranks) > 1 and is_evened):
            return 1
        readers = defaultdict(list)
        for run, each in enumerate(self.traces(lambda layout: layout.ranks > 1 or layout.workers > 1)):
            for epoch in range(len(each.epochs)):
                for reader, share in enumerate(each.shares(epoch)):
                    for item in set(share):
                        readers[item].append((run, epoch, reader))
        return max(Counter(map(tuple, readers.values())).values(), default=1)

    def drawing_traces(self) -> list[Trace]:
        """What a file gets most times, such as a normalising gain or a fixed crop, follows from it and is no draw."""
        traces = super().drawing_traces()
        rows = file_rows(row for trace in traces for row in trace.rows)
        if _lie_on_a_coarse_grid([row.crop for row in rows if row.crop]):
            raise NotApplicable("it cuts each file into fixed windows")
        reads = Counter(row.item for row in rows)
        by_file: dict[tuple[Any, Source], list[float]] = defaultdict(list)
        for row in rows:
            for source, value in row.draws.items():
                by_file[row.item, source].append(value)
        usual = {}
        for (item, source), values in by_file.items():
            middle = statistics.median_low(values)
            if 2 * sum(abs(value - middle) <= source.error for value in values) > reads[item]:
                usual[item, source] = middle

        def random_only(row: FileRow) -> Row:
            gaps = {source: abs(value - usual.get((row.item, source), np.inf)) for source, value in row.draws.items()}
            return Row(row.item, {source: row.draws[source] for source in gaps if gaps[source] > source.error})

        return [_with_rows(trace, random_only) for trace in traces]


def _lie_on_a_coarse_grid(crops: list[Crop]) -> bool:
    """Whether their starts keep to a few places, which lie over an eighth of a crop apart."""
    starts = np.unique([crop.start for crop in crops])
    places = np.split(starts, np.flatnonzero(np.diff(starts) > crops[0].samples / 8) + 1) if crops else []
    return len(places) > 1 and all(np.ptp(place) <= crops[0].error for place in places)


def _window(row: FileRow) -> tuple[int, int]:
    return row.item, row.match.start if row.match else 0


def _windows(trace: Trace) -> set[tuple[int, int]]:
    """If one process reads each file in several windows, the same in each epoch, those are its items."""
    first, windows = file_rows(trace.ranks[0][0].rows), set(map(_window, file_rows(trace.rows)))
    files_repeat = len(first) - len({row.item for row in first}) >= trace.largest_batch
    is_steady = len(first) - len(set(map(_window, first))) < trace.largest_batch > len(windows) - len(first)
    return windows if files_repeat and is_steady else set()


def _with_rows(trace: Trace, change: Callable[[FileRow], Row]) -> Trace:
    def changed(epoch: Epoch) -> Epoch:
        return replace(epoch, batches=[list(map(change, file_rows(batch))) for batch in epoch.batches])

    return replace(trace, ranks=[list(map(changed, epochs)) for epochs in trace.ranks])


@remembered
def item_format(trial: PipelineTrial) -> ItemFormat:
    loop, traits = PipelineLoop(trial), trial.traits
    layout = loop.layout(1, 0)
    declared = Fields(True, traits.audio, traits.name, features=traits.features, lengths=traits.lengths)

    def first_batches(corpus: Corpus) -> list[Any]:
        setup = Setup(Files(corpus, declared), layout, loop.batch_size, in_process_group=False)
        return on_each_rank(trial, setup, lambda start: list(itertools.islice(start().batches(0), 2)))[0]

    return find_format(trial, first_batches, loop.usual_size(layout), declared)


@remembered
def varied_setup(trial: PipelineTrial) -> Setup:
    """One process over files of many lengths, in no order: as varied in length, and in rate, as the subject accepts."""
    loop, traits, samples = PipelineLoop(trial), trial.traits, item_format(trial).samples
    count, rates = len(loop.plainest.data), [None, None, *other_rates(traits.sample_rate)[:2]]
    for shortest, is_mixed in itertools.product((0.1, 0.6), (True, False) if traits.resamples else (False,)):
        least = max(shortest * samples, traits.shortest * traits.sample_rate)
        sizes = np.random.default_rng(0).permutation(np.geomspace(least, samples, count)).astype(int).tolist()
        takes = [Take(n, size, rates[n % len(rates)] if is_mixed else None) for n, size in enumerate(sizes)]
        setup = replace(loop.plainest, data=loop.files(takes, keep=True))
        with contextlib.suppress(Exception):  # A refusal of short files or of other rates is for the kind `dataset`.
            if len(loop.trace(setup, 1).rows) >= count / 2:
                return setup
    return replace(loop.plainest, data=loop.files(even_takes(count, samples), keep=True))
