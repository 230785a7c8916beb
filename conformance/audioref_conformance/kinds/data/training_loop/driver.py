"""Chooses the runs of the training loop that the shared requirements judge."""

import abc
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from audioref_conformance import laws
from audioref_conformance.kinds.data.dealing.driver import Dealer
from audioref_conformance.kinds.data.dealing.resuming import Interruptions, need_state
from audioref_conformance.kinds.data.shared_requirements import SharedRequirements
from audioref_conformance.kinds.data.training_loop.traits import LoopTraits
from audioref_conformance.kinds.toolkit import NotApplicable, Trial
from audioref_conformance.traces import Trace
from audioref_conformance.traces.cache import remembered
from audioref_conformance.traces.loop import Layout
from audioref_conformance.traces.recording import Data, Setup, on_each_rank, record

# Those without workers come first, so that workers are forked from a process that has done its imports.
_LAYOUTS = {
    "quick": [(1, 0), (3, 0), (2, 2)],
    "default": [(1, 0), (3, 0), (2, 0), (2, 2), (1, 2)],
    "thorough": [(1, 0), (3, 0), (2, 0), (2, 2), (1, 2), (3, 2)],
}
_MOST_WORKERS = 4


class Loop(Dealer):
    """A loader or a pipeline. Each kind says what it is built over, and how to read its batches.

    Attributes:
        in_process_group: Whether several ranks are real processes.
        held_out: The share of the items that it sets aside on purpose.
        long_epoch: How many times the usual data it can afford to read on one process.
    """

    in_process_group: bool
    held_out = 0.0
    long_epoch = 1
    why_one_epoch = "it has only one epoch: it is an iterator, or never ends and takes no set_epoch"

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

    def sharded_traces(self) -> Iterator[Trace]:
        return self.traces(lambda layout: layout.ranks > 1)

    def announce(self, trace: Trace) -> None:
        self.trial.begin(f"{len(trace.items)} items, {Layout(len(trace.ranks), trace.workers)}")

    def need_each_once(self) -> None:
        if reason := self.why_items_repeat():
            raise NotApplicable(reason)

    def need_items(self) -> None:
        if len(set(self.trace(self.plainest).ranks[0][0].items)) < 6:
            raise NotApplicable("too few of its rows can be traced to an item")

    def with_tail(self, trace: Trace, padded: bool) -> tuple[Trace, laws.Tail]:
        trace = self.by_item(trace)
        tail = laws.usual_tail(trace, padded)
        if not padded:
            return trace, tail._replace(allowed=tail.allowed + math.ceil(self.held_out * len(trace.items)))
        # Under a loader that drops its last batch, DistributedSampler still pads the shares.
        allowed = {"pad": tail.allowed, "drop": len(trace.ranks) - 1, "exact": 0}[self.traits.tail]
        return trace, laws.Tail(allowed, f"a tail needs at most {allowed}")

    def repeating_traces(self) -> Iterator[Trace]:
        if not self.why_items_repeat():
            raise NotApplicable("an epoch reads each item once, which is for `disjoint`")
        # Real processes are too dear for five ranks.
        layouts = dict.fromkeys(self.layout(3 if self.in_process_group else 5, workers) for workers in (0, 2))
        return (self.trace(self.setup(layout, 2 * self.usual_size(layout)), 1) for layout in layouts)

    def shuffled_setups(self) -> Iterator[Setup]:
        self.need_items()
        return map(self.setup, self.layouts())

    def sharded_setup(self) -> Setup:
        self.need_each_once()
        self.need_items()
        return self.setup(next(layout for layout in self.layouts() if layout.ranks > 1))

    def interruptions(self) -> Iterator[Interruptions]:
        yield self.stopping(self.plainest, lambda steps: [1, 3, steps, steps + 2])
        yield self.stopping(self.setup(self.layout(2, 2)), lambda steps: [2 * steps - 5])

    def stopping(self, setup: Setup, stops: Callable[[int], list[int]]) -> Interruptions:
        """``stops(batches in the first epoch)`` are the numbers of batches after which the run is restarted."""
        _need_state(self.trial, self.plainest)
        trace = self.trace(setup)
        steps = {rank: len(epochs[0].batches) for rank, epochs in enumerate(trace.ranks)}
        if min(steps.values()) < 4:
            raise NotApplicable(f"an epoch over {len(setup.data)} items has too few batches to stop in")
        # A run that never gets to a second epoch is stopped as if one began after a few batches.
        if len(trace.epochs) < 2 or not trace.ended:
            steps = dict.fromkeys(steps, 4)
        # Ranks that take turns differ only in their number, and starting workers for each would double the time.
        ranks = [max(steps)] if trace.workers and not setup.in_process_group else steps
        by_rank = {rank: stops(steps[rank]) for rank in ranks}
        return Interruptions(setup, by_rank, epochs=4, batches=8, with_draws=self.traits.resumes_draws)


@remembered
def _need_state(trial: Trial[Any], setup: Setup) -> None:
    on_each_rank(trial, setup, lambda start: need_state(start()))


SHARED: SharedRequirements[Loop] = SharedRequirements()
