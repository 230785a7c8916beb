"""Runs the simulated training loop on each rank, and records its trace."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from audioref_conformance.engine.trial import Trial
from audioref_conformance.traces.cache import remembered
from audioref_conformance.traces.loop import Layout, Script
from audioref_conformance.traces.processes import in_turn, starting_workers_by, usual_start_method
from audioref_conformance.traces.trace import Epoch, Row, Trace

T = TypeVar("T")
# Starts one rank's script anew.
Start = Callable[[], Script]

# Leaves room for several rows of each item, and for workers that each read all the items.
_MOST_ROWS_PER_ITEM = 8


class Data(Protocol):
    """What a subject is built over. It can be hashed and pickled."""

    def __len__(self) -> int: ...

    def for_adapter(self) -> Any:
        """What the adapter is given of it."""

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
    batch_size: int = 1
    in_process_group: bool = False
    start_method: str | None = None
    first_epoch: int = 0
    of_sampler: ClassVar[bool] = False

    def __str__(self) -> str:
        return f"{len(self.data)} items, batch_size={self.batch_size}, {self.layout}"

    @property
    def most_rows(self) -> float:
        """Where one rank's epoch is cut off."""
        return len(self.data) * _MOST_ROWS_PER_ITEM // self.layout.ranks

    def script(self, trial: Trial[Any], rank: int, restarts: int = 0) -> Script:
        return Script(trial, self.data.for_adapter, self.layout, self.batch_size, rank)

    def reading(self, script: Script, epoch: int) -> contextlib.AbstractContextManager[None]:
        """Names the epoch in a finding that comes of reading it."""
        return script.trial.during(f"rank {script.rank}, epoch {epoch}")

    def read(self, script: Script, epoch: int) -> Iterator[Sequence[Row]]:
        """Only a single batch that outlasts the time limit is a hang. Nothing else depends on the clock."""
        for batch in script.batches(epoch):
            script.trial.restart_clock()
            yield self.data.rows(batch)


def record_anew(trial: Trial[Any], setup: Setup, epochs: int) -> Trace:
    """It has only one epoch of an iterator, or of a stream that lasts a whole run."""
    ranks = on_each_rank(trial, setup, _read_epochs, setup, epochs)
    _, workers, is_stream = ranks[0]
    return Trace(
        [read for read, *_ in ranks],
        range(len(setup.data)),
        workers,
        is_stream,
        setup.batch_size,
        first_epoch=setup.first_epoch,
        of_sampler=setup.of_sampler,
    )


record = remembered(record_anew)


def _read_epochs(start: Start, setup: Setup, epochs: int) -> tuple[list[Epoch], int, bool]:
    script = start()
    read: list[Epoch] = []
    for number in range(setup.first_epoch, setup.first_epoch + (1 if script.is_spent_by_one_epoch else epochs)):
        # An epoch that has outrun the limit once isn't worth as much again.
        room = setup.most_rows if all(epoch.ended for epoch in read) else setup.most_rows // _MOST_ROWS_PER_ITEM
        batches = []
        with setup.reading(script, number):
            for rows in setup.read(script, number):
                batches.append(rows)
                if (room := room - max(1, len(rows))) < 0:
                    break
        read.append(Epoch(batches, ended=room >= 0))
        if script.is_meant_for_one_pass(read, len(setup.data)):
            del read[1:]
            break
    return read, script.workers, script.is_stream


def on_each_rank(trial: Trial[Any], setup: Setup, use: Callable[..., T], *args: Any) -> list[T]:
    """``use(start, *args)`` for each rank."""
    if setup.in_process_group and setup.layout.ranks > 1:
        turns = Path(tempfile.mkdtemp(prefix="turns-"))
        return trial.on_ranks(lambda own: _as_rank(own, setup, own.rank, turns, use, args), setup.layout.ranks)
    return [_as_rank(trial, setup, rank, None, use, args) for rank in range(setup.layout.ranks)]


def _as_rank(trial: Trial[Any], setup: Setup, rank: int, turns: Path | None, use: Callable[..., T], args: Any) -> T:
    starts = itertools.count()

    def start() -> Script:
        restarts = next(starts)
        with in_turn(trial, turns / str(restarts)) if turns else contextlib.nullcontext():
            return setup.script(trial, rank, restarts)

    with starting_workers_by(trial, setup.start_method or usual_start_method()):
        return use(start, *args)
