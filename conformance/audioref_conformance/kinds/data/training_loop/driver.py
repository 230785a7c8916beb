"""Chooses the runs of the training loop that the shared requirements judge."""

import abc
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from audioref_conformance import laws
from audioref_conformance.kinds.data.shared_requirements import SharedRequirements
from audioref_conformance.kinds.data.training_loop.traits import LoopTraits
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Trial
from audioref_conformance.traces import Trace
from audioref_conformance.traces.loop import Layout
from audioref_conformance.traces.recording import Data, Setup, record

# Those without workers come first, so that workers are forked from a process that has done its imports.
_LAYOUTS = {
    "quick": [(1, 0), (3, 0), (2, 2)],
    "default": [(1, 0), (3, 0), (2, 0), (2, 2), (1, 2)],
    "thorough": [(1, 0), (3, 0), (2, 0), (2, 2), (1, 2), (3, 2)],
}
_MOST_WORKERS = 4
Judge = Callable[[Trace], None]


class Loop(abc.ABC):
    """One subject in the training loop. Each kind says what it is built over, and how to read its batches.

    Attributes:
        in_process_group: Whether several ranks are real processes.
        held_out: The share of the items that it sets aside on purpose.
        long_epoch: How many times the usual data it can afford to read on one process.
    """

    in_process_group: bool
    held_out = 0.0
    long_epoch = 1

    def __init__(self, trial: Trial[Any]) -> None:
        self.trial = trial
        self.traits: LoopTraits = trial.traits
        self.batch_size = self.traits.batch_size or 4

    @abc.abstractmethod
    def data(self, size: int) -> Data: ...

    @abc.abstractmethod
    def usual_size(self, layout: Layout) -> int:
        """A number of items that the ranks and batches don't divide."""

    @abc.abstractmethod
    def why_items_repeat(self) -> str:
        """Why an epoch isn't held to reading each item once; empty if it is."""

    def by_item(self, trace: Trace) -> Trace:
        """``trace`` with the items that an epoch should read once, and with the size of its shards."""
        return replace(trace, shard_size=self.traits.shard_size)

    def drawing_traces(self) -> list[Trace]:
        """The traces on which draws are judged, with no draws but random ones."""
        # A trainer that seeds its workers relies on having them.
        needs_workers = self.traits.seeds_workers and self.traits.num_workers is None
        return list(self.traces(lambda layout: layout.workers > 0 or not needs_workers))

    def listings(self, data: Data) -> list[Callable[[int], int]]:
        """Each order that may count as the dataset's own, as a function from an item to its place."""
        return [int]

    def layout(self, ranks: int, workers: int) -> Layout:
        """The nearest that the traits allow."""
        declared = self.traits.num_workers
        return Layout(
            ranks if self.traits.sharded else 1, workers if declared is None else min(declared, _MOST_WORKERS)
        )

    def layouts(self) -> list[Layout]:
        return list(dict.fromkeys(self.layout(*each) for each in _LAYOUTS[self.trial.profile]))

    def setup(self, layout: Layout, size: int | None = None) -> Setup:
        return Setup(self.data(size or self.usual_size(layout)), layout, self.batch_size, self.in_process_group)

    @property
    def plainest(self) -> Setup:
        return self.setup(self.layout(1, 0))

    def trace(self, setup: Setup, epochs: int | None = None) -> Trace:
        """Begun as an example. By default it has three epochs, or two where each costs the start of workers."""
        self.trial.begin(f"{setup}, {epochs} epoch{'s' * (epochs > 1)}" if epochs else str(setup))
        return record(self.trial, setup, epochs or (2 if setup.layout.workers else 3))

    def traces(self, wanted: Callable[[Layout], bool] = lambda layout: True) -> Iterator[Trace]:
        return (self.trace(self.setup(layout)) for layout in self.layouts() if wanted(layout))

    def judge_each(self, judge: Judge, traces: Iterable[Trace]) -> None:
        """Not applicable if the law sees too little in every one of ``traces``."""
        reason = "its traits leave no run to judge"
        for trace in traces:
            self.trial.begin(f"{len(trace.items)} items, {Layout(len(trace.ranks), trace.workers)}")
            try:
                judge(trace)
                reason = ""
            except Skipped as too_little:
                reason = reason and str(too_little)
        if reason:
            raise NotApplicable(reason)

    def judge_over_epochs(self, judge: Judge, setup: Setup) -> None:
        """Only if a few epochs leave the law open are as many read as it takes."""
        for epochs in (None, 6, laws.CORRELATED_EPOCHS):
            trace = self.trace(setup, epochs)
            if len(trace.epochs) < 2:
                raise NotApplicable("it has only one epoch: it is an iterator, or never ends and takes no set_epoch")
            try:
                return judge(trace)
            except Skipped:
                if epochs == laws.CORRELATED_EPOCHS:
                    raise

    def need_each_once(self) -> None:
        if reason := self.why_items_repeat():
            raise NotApplicable(reason)


SHARED: SharedRequirements[Loop] = SharedRequirements()
