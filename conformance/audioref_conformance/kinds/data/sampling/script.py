"""A sampler in the training loop: as a loader without workers, whose batches are its indices or its lists of them."""

import contextlib
import functools
import itertools
import math
import operator
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hypothesis import reject

from audioref_conformance.kinds.toolkit import Trial, Violation, brief, expect
from audioref_conformance.traces import Epoch, Row
from audioref_conformance.traces.loop import Script
from audioref_conformance.traces.recording import Setup


@dataclass(frozen=True, kw_only=True)
class SamplerSetup(Setup):
    """``seed`` and ``shuffle`` are the adapter's arguments.

    Attributes:
        most_steps: An epoch that is longer is taken never to end.
        may_refuse: Whether the dataset is too small for the ranks, so that refusing it at once is sound.
        global_seed: Chooses the state of the global generators, which is another on each rank and after a restart.
        is_used: Whether the object has served the epoch before, as in training, with whatever that leaves behind.
        offset: The steps of the first epoch that the adapter is told to skip.
        iter_twice: Whether each epoch begins with an iterator that is dropped unused.
    """

    seed: int
    shuffle: bool
    most_steps: int
    may_refuse: bool
    global_seed: int = 0
    is_used: bool = False
    offset: int | None = None
    iter_twice: bool = False
    of_sampler = True

    @property
    def most_rows(self) -> float:
        return math.inf

    def script(self, trial: Trial[Any], rank: int, restarts: int = 0) -> "SamplerScript":
        return SamplerScript(trial, self, rank, self.global_seed + restarts)

    def reading(self, script: Script, epoch: int) -> contextlib.AbstractContextManager[None]:
        """An epoch takes less time than naming it would."""
        return contextlib.nullcontext()

    def read(self, script: Script, epoch: int) -> Iterator[Sequence[Row]]:
        """Likewise, the clock runs on from step to step."""
        return map(self.data.rows, script.batches(epoch))


class SamplerScript(Script):
    """Of an endless sampler, each pass of one iteration is an epoch, since training never starts another."""

    is_stream = False

    def __init__(self, trial: Trial[Any], setup: SamplerSetup, rank: int, global_seed: int) -> None:
        self.setup, self.global_seed, self.is_endless = setup, global_seed, trial.traits.tail == "endless"
        # The epoch that the sampler knows of. With an offset, the adapter sets it.
        self.epoch = None if setup.offset is None else setup.first_epoch
        self._stream: Iterator[Any] | None = None
        super().__init__(trial, setup.data.for_adapter, setup.layout, setup.batch_size, rank)
        if setup.is_used and setup.first_epoch and self.has_epochs:
            list(self.batches(setup.first_epoch - 1))

    def build(self) -> Any:
        setup = self.setup
        start = () if setup.offset is None else (setup.first_epoch, setup.offset)
        self.seed_generators(self.global_seed)
        try:
            return self.trial.call(*self.data(), setup.layout.ranks, self.rank, setup.seed, setup.shuffle, *start)
        except (ValueError, AssertionError, RuntimeError):
            if setup.may_refuse:
                reject()
            raise

    @property
    def has_epochs(self) -> bool:
        return hasattr(self.loader, "set_epoch") and not self.is_endless

    @property
    def is_spent_by_one_epoch(self) -> bool:
        return False

    def is_meant_for_one_pass(self, read: Sequence[Epoch], items: int) -> bool:
        """One that has no ``set_epoch``, and repeats itself or is spent, is built anew for each epoch."""
        return len(read) == 2 and not (self.is_endless or self.has_epochs) and read[1].batches in (read[0].batches, [])

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch and hasattr(self.loader, "set_epoch"):
            self.trial.enter(self.loader.set_epoch, epoch)
        self.epoch = epoch

    def batches(self, epoch: int) -> Iterator[Any]:
        if self.is_endless:
            self._stream = self._iterate(epoch) if self._stream is None else self._stream
            return itertools.islice(self._stream, math.ceil(len(self.setup.data) / self.layout.ranks))
        return _bounded(self._iterate(epoch), self.setup.most_steps)

    def _iterate(self, epoch: int) -> Iterator[Any]:
        self.set_epoch(epoch)
        if self.setup.iter_twice:
            self.trial.enter(iter, self.loader)
        return self.trial.enter(iter, self.loader)

    def save(self) -> Any:
        return pickle.loads(self.trial.enter(pickle.dumps, self.loader.state_dict()))

    def load(self, state: Any, epoch: int) -> None:
        """The state must hold the epoch, so that isn't set again."""
        super().load(state, epoch)
        self.epoch = epoch


def _bounded(steps: Iterator[Any], most: int) -> Iterator[Any]:
    yield from itertools.islice(steps, most)
    expect(not list(itertools.islice(steps, 1)), f"the epoch doesn't end: it was cut off after {most} items")


# Making a row takes longer than a sampler takes to yield its index.
_row_of = functools.lru_cache(maxsize=4096)(Row)


def as_row(index: Any) -> Row:
    try:
        return _row_of(operator.index(index))
    except TypeError:
        raise Violation(f"it yields {brief(index)}, which is not an integer") from None
