"""Runs the simulated training loop on each rank, and records its trace."""

import contextlib
import itertools
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from audioref_conformance.engine.trial import Trial
from audioref_conformance.traces.cache import remembered
from audioref_conformance.traces.loop import Layout, Script
from audioref_conformance.traces.trace import Epoch, Row, Trace

T = TypeVar("T")
# Starts one rank's script anew.
Start = Callable[[], Script]

# Leaves room for several rows of each item, and for workers that each read all the items.
_MOST_ROWS_PER_ITEM = 8
_TURN_SECONDS, _ALL_BUILT_SECONDS = 2.0, 10.0


class Data(Protocol):
    """What a loader is built over. It can be hashed and pickled."""

    def __len__(self) -> int: ...

    def for_adapter(self) -> Any:
        """The adapter's first argument."""

    def rows(self, batch: Any) -> Sequence[Row]:
        """What a batch holds. Raises ``AdapterError`` or ``Violation`` if it is malformed."""


@dataclass(frozen=True)
class Setup:
    """One run of the loop.

    Attributes:
        in_process_group: Whether several ranks are real processes. Otherwise they take turns in this one.
        start_method: How workers start, if not in the usual way.
    """

    data: Data
    layout: Layout
    batch_size: int
    in_process_group: bool
    start_method: str | None = None

    def __str__(self) -> str:
        return f"{len(self.data)} items, batch_size={self.batch_size}, {self.layout}"


@remembered
def record(trial: Trial[Any], setup: Setup, epochs: int) -> Trace:
    """It has only one epoch of an iterator, or of a stream that lasts a whole run."""
    ranks = on_each_rank(trial, setup, _read_epochs, setup, epochs)
    _, workers, is_stream = ranks[0]
    return Trace([read for read, *_ in ranks], range(len(setup.data)), workers, is_stream, setup.batch_size)


def _read_epochs(start: Start, setup: Setup, epochs: int) -> tuple[list[Epoch], int, bool]:
    script, size = start(), len(setup.data)
    read: list[Epoch] = []
    for number in range(1 if script.is_spent_by_one_epoch else epochs):
        # An epoch that has outrun the limit once isn't worth as much again.
        room = size * (_MOST_ROWS_PER_ITEM if all(epoch.ended for epoch in read) else 1) // setup.layout.ranks
        batches = []
        with script.trial.during(f"rank {script.rank}, epoch {number}"):
            for rows in read_batches(script, setup.data, number):
                batches.append(rows)
                if (room := room - max(1, len(rows))) < 0:
                    break
        read.append(Epoch(batches, ended=room >= 0))
        # Training never starts such a stream again, so it may then repeat itself, or be spent.
        if not read[0].ended and (script.is_meant_for_one_pass(size) or not batches):
            del read[1:]
            break
    return read, script.workers, script.is_stream


def read_batches(script: Script, data: Data, epoch: int) -> Iterator[Sequence[Row]]:
    """Only a single batch that outlasts the time limit is a hang. Nothing else depends on the clock."""
    for batch in script.batches(epoch):
        script.trial.restart_clock()
        yield data.rows(batch)


def on_each_rank(trial: Trial[Any], setup: Setup, use: Callable[..., T], *args: Any) -> list[T]:
    """``use(start, *args)`` for each rank."""
    if setup.in_process_group and setup.layout.ranks > 1:
        turns = Path(tempfile.mkdtemp(prefix="turns-"))
        return trial.on_ranks(lambda own: _as_rank(own, setup, own.rank, turns, use, args), setup.layout.ranks)
    return [_as_rank(trial, setup, rank, None, use, args) for rank in range(setup.layout.ranks)]


def _as_rank(trial: Trial[Any], setup: Setup, rank: int, turns: Path | None, use: Callable[..., T], args: Any) -> T:
    starts = itertools.count()

    def start() -> Script:
        with _in_turn(turns / str(next(starts)), rank, setup.layout.ranks) if turns else contextlib.nullcontext():
            return Script(trial, setup.data.for_adapter, setup.layout, setup.batch_size, rank)

    with _starting_workers_by(setup.start_method):
        return use(start, *args)


@contextlib.contextmanager
def _in_turn(folder: Path, rank: int, ranks: int) -> Iterator[None]:
    """Adapters write manifests, perhaps all to one place, so the ranks build in turn.

    They don't wait long, since the rank before may itself be waiting for them in a collective.
    """

    def wait_for(count: int, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not all((folder / str(each)).exists() for each in range(count)):
            time.sleep(0.005)

    folder.mkdir(exist_ok=True)
    wait_for(rank, _TURN_SECONDS * rank)
    try:
        yield
    finally:
        (folder / str(rank)).touch()
    wait_for(ranks, _ALL_BUILT_SECONDS)


@contextlib.contextmanager
def _starting_workers_by(method: str | None) -> Iterator[None]:
    """Workers are forked, whatever this platform's default, unless the user's code has chosen another way.

    Then they come from a server that has imported torch. As under spawn, they get their dataset by pickle and import
    the user's modules anew, but they don't take seconds to start in every epoch.
    """
    chosen = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_forkserver_preload([__name__])
    multiprocessing.set_start_method(method or ("fork" if chosen in (None, "fork") else "forkserver"), force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(chosen, force=True)
