"""Plays the training script: seeds the global generators, builds each rank's loader and reads its epochs."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from audioref_conformance.kinds.data.loader.items import Row, TracedItems
from audioref_conformance.kinds.data.loader.traits import LoaderTrial
from audioref_conformance.kinds.toolkit import AdapterError, brief, expect

T = TypeVar("T")
Epoch = list[list[Row]]


@dataclass(frozen=True)
class Setup:
    """``workers=None`` means as few as the subject takes, so that only one requirement fails if it refuses 0."""

    size: int
    world_size: int
    batch_size: int
    workers: int | None = None

    @classmethod
    def of(cls, trial: LoaderTrial, steps: int, world_size: int = 1, workers: int | None = None) -> "Setup":
        """A dataset that gives each rank ``steps`` batches of the subject's size, or of 4; more to fill its shards."""
        world_size = 2 if trial.traits.process_group else world_size
        batch_size = trial.traits.batch_size or 4
        size = steps * world_size * batch_size
        if trial.traits.shard_size > 1:
            size += -size % cls(size, world_size, batch_size, workers).round_size(trial)
        return cls(size, world_size, batch_size, workers)

    def round_size(self, trial: LoaderTrial) -> int:
        """The fewest items that give each worker of each rank whole batches and whole shards. A tail is shorter."""
        return self.world_size * (self.workers or 1) * math.lcm(self.batch_size, trial.traits.shard_size)


class Script:
    """One rank's process, from its start."""

    def __init__(self, trial: LoaderTrial, setup: Setup, rank: int) -> None:
        traits = trial.traits
        self.trial, self.setup = trial, setup
        self.dataset = TracedItems(setup.size, traits.items, traits.hop_size, traits.bands)
        trial.seed_global_rngs(1000 * trial.seed + (rank if traits.global_seed == "per_rank" else 0))
        arguments = self.dataset, rank, setup.world_size, setup.batch_size
        try:
            self.loader = trial.call(*arguments, setup.workers or 0)
        except Exception:
            if setup.workers is not None:
                raise
            self.loader = trial.call(*arguments, 1)
        if not isinstance(self.loader, Iterable) or isinstance(self.loader, Iterator):
            raise AdapterError(
                f"the adapter returned {brief(self.loader)}, which can't be iterated once for each epoch"
            )

    def batches(self, epoch: int) -> Iterator[list[Row]]:
        if self.trial.traits.calls_set_epoch:
            self._set_epoch(epoch)
        most = 4 * self.setup.size + 100 if self.trial.traits.repeats else self.setup.size
        for count, batch in enumerate(self.loader):
            expect(
                count <= max(most, self.setup.round_size(self.trial)),
                f"an epoch over {self.setup.size} items goes on past {count} batches",
            )
            yield self.dataset.rows_of(batch)

    def _set_epoch(self, epoch: int) -> None:
        if hasattr(self.loader, "set_epoch"):
            self.loader.set_epoch(epoch)
            return
        sampler, batch_sampler = (getattr(self.loader, name, None) for name in ("sampler", "batch_sampler"))
        samplers = sampler, batch_sampler, getattr(batch_sampler, "sampler", None)
        outermost = next((each for each in samplers if hasattr(each, "set_epoch")), None)
        for holder in (outermost, getattr(self.loader, "dataset", None)):
            if holder is not None and hasattr(holder, "set_epoch"):
                holder.set_epoch(epoch)


def on_each_rank(trial: LoaderTrial, setup: Setup, function: Callable[..., T], *args: Any) -> list[T]:
    """``function(trial, setup, rank, *args)`` for each rank: in turn, unless the subject needs a process group."""
    if trial.traits.process_group:
        return trial.on_ranks(lambda ranked: function(ranked, setup, ranked.rank, *args), setup.world_size)
    return [function(trial, setup, rank, *args) for rank in range(setup.world_size)]


def read_rank(trial: LoaderTrial, setup: Setup, rank: int, epochs: int) -> list[Epoch]:
    script, example, read = Script(trial, setup, rank), trial.example, []
    for epoch in range(epochs):
        trial.step(f"rank {rank}, epoch {epoch}")
        read.append(list(script.batches(epoch)))
        trial.example = example
    return read


def read_epochs(trial: LoaderTrial, setup: Setup, epochs: int) -> list[list[Epoch]]:
    """Indexed by rank, then epoch, batch and row."""
    return on_each_rank(trial, setup, read_rank, epochs)


def item_order(batches: Iterable[list[Row]]) -> list[int]:
    """Each batch's items are sorted, since a collater may sort its rows."""
    return [item for batch in item_lists(batches) for item in sorted(batch)]


def item_lists(batches: Iterable[list[Row]]) -> list[list[int]]:
    return [[row.item for row in batch] for batch in batches]


def all_rows(batches: Iterable[list[Row]]) -> list[Row]:
    return list(itertools.chain.from_iterable(batches))
