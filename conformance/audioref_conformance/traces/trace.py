"""A trace: the rows of each batch that each rank got in each epoch."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Source(NamedTuple):
    """Something that makes a random draw for a row.

    Attributes:
        name: As in "the same draws from NumPy's generator".
        values: How many equally likely values a draw has at least, if that is known.
        error: Two measurements of one draw differ by at most this.
    """

    name: str
    values: int | None = None
    error: float = 0


@dataclass(frozen=True)
class Row:
    """One row of a batch: its item, such as an index, or None if that is unknown; and what was drawn for it."""

    item: Any
    draws: Mapping[Source, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Epoch:
    """One rank's batches. ``ended`` is False if the reading stopped first, as it does on an endless stream."""

    batches: Sequence[Sequence[Row]]
    ended: bool = True

    @classmethod
    def of_items(cls, batches: Iterable[Iterable[Any]], ended: bool = True) -> "Epoch":
        return cls([[Row(item) for item in batch] for batch in batches], ended)

    @property
    def rows(self) -> list[Row]:
        return [row for batch in self.batches for row in batch]

    @functools.cached_property
    def item_batches(self) -> list[list[Any]]:
        """The known items of each batch. They are sorted, since a collater may sort its rows."""
        return [sorted(row.item for row in batch if row.item is not None) for batch in self.batches]

    @property
    def items(self) -> list[Any]:
        return [item for batch in self.item_batches for item in batch]

    def by_worker(self, workers: int) -> list["Epoch"]:
        """The batches that each worker made. A DataLoader takes them in turn."""
        turns = max(1, workers)
        return [Epoch(self.batches[worker::turns], self.ended) for worker in range(turns)]


@dataclass(frozen=True)
class Trace:
    """What a run read.

    Attributes:
        ranks: Each rank's epochs.
        items: All that there is to read.
        workers: Each rank's worker processes.
        is_stream: Whether each worker may read a share of its own, with its own tail, as over an ``IterableDataset``.
        batch_size: The size that was asked for. The batches show if they are larger.
        shard_size: The items in a shard, if ranks and workers are dealt whole shards.
        first_epoch: The number of the first epoch that was recorded.
        of_sampler: Whether the batches are a sampler's own steps. No dataset or worker then hides their order, and
            there are too many for chance to repeat it.
    """

    ranks: Sequence[Sequence[Epoch]]
    items: Collection[Any] = ()
    workers: int = 0
    is_stream: bool = False
    batch_size: int = 1
    shard_size: int = 1
    first_epoch: int = 0
    of_sampler: bool = False

    @property
    def epochs(self) -> list[tuple[Epoch, ...]]:
        """For each epoch that all ranks began, what each rank read."""
        return list(zip(*self.ranks, strict=False))

    @property
    def batches(self) -> list[Sequence[Row]]:
        return [batch for epochs in self.ranks for epoch in epochs for batch in epoch.batches]

    @property
    def rows(self) -> list[Row]:
        return [row for batch in self.batches for row in batch]

    @property
    def ended(self) -> bool:
        return all(epoch.ended for epochs in self.ranks for epoch in epochs)

    @property
    def largest_batch(self) -> int:
        return max([self.batch_size, *map(len, self.batches)])

    @property
    def readers(self) -> int:
        """How many ranks, or workers of a stream, each have a share of their own."""
        return len(self.ranks) * (max(1, self.workers) if self.is_stream else 1)

    def shares(self, epoch: int) -> list[list[Any]]:
        """The items of each of the ``readers`` in one epoch."""
        workers = self.workers if self.is_stream else 0
        return [share.items for read in self.epochs[epoch] for share in read.by_worker(workers)]
