"""Each training loader's epochs on all ranks, as traces for the shared laws."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.several import judge_each
from audioref_conformance.kinds.toolkit import Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Launch, Pass
from audioref_conformance.traces import Epoch, Trace


@dataclass(frozen=True)
class Stream:
    """One training loader. ``ranks`` has each rank's passes over it."""

    ranks: list[list[Pass]]

    @property
    def loader(self) -> e.LoaderFacts:
        return self.ranks[0][0].loader

    @functools.cached_property
    def orders(self) -> list[list[e.Order]]:
        """For each epoch whose indices are known on all ranks, each rank's."""
        epochs = ([each.order for each in passes] for passes in zip(*self.ranks, strict=False))
        return [list(filter(None, orders)) for orders in epochs if all(order and order.batches for order in orders)]

    @functools.cached_property
    def follows_indices(self) -> bool | None:
        """Whether an index opens the same file each time, or None if that wasn't seen. Some datasets ignore it."""
        if self.loader.ignores_index:
            return False
        opened: defaultdict[Hashable, list[set[str]]] = defaultdict(list)
        for each in (each for passes in self.ranks for each in passes):
            for load in (load for loads in each.loads for load in loads if load.files):
                for index in load.indices if each.order else ():
                    opened[_item(each.order, index)].append(set(load.files))
        alike = [bool(set.intersection(*files)) for files in opened.values() if len(files) > 1]
        return sum(alike) >= 0.9 * len(alike) if alike else None

    @property
    def is_comparable(self) -> bool:
        """Whether the items of different ranks can be told to be the same, or not."""
        if not self.orders or self.follows_indices is False:
            return False
        return all(
            all(o.entries for o in orders) or len({o.fingerprint for o in orders}) == 1 for orders in self.orders
        )

    @property
    def repeats_on_purpose(self) -> bool:
        """Whether its sampler draws with replacement."""
        first = [index for batch in self.orders[0][0].batches for index in batch]
        repeats = len(first) - len(set(first))
        return (
            self.loader.replaces
            or "Weighted" in self.loader.sampler
            or repeats >= max(len(self.ranks), 0.1 * len(first))
        )

    def trace(self, by_position: bool = False) -> Trace:
        """Items are numbered by their positions in rank 0's first dataset. ``by_position`` takes all datasets as
        that.
        """
        identify = (lambda order, index: index) if by_position else _item
        numbers: dict[Hashable, int] = {}
        for order in self.orders[0]:
            for index in range(self.loader.items or 0) if order.are_positions else ():
                if not order.entries or index < len(order.entries):
                    numbers.setdefault(identify(order, index), len(numbers))
        items = range(len(numbers))

        def epoch(order: e.Order) -> Epoch:
            batches = ([numbers.setdefault(identify(order, i), len(numbers)) for i in batch] for batch in order.batches)
            return Epoch.of_items(batches, order.whole)

        ranks = [list(map(epoch, orders)) for orders in zip(*self.orders, strict=True)]
        return Trace(ranks, items, self.loader.workers, batch_size=self.loader.batch_size or 1)

    def rows(self, epoch: int) -> list[list[int]]:
        """For each rank, digests of the rows that it got. They tell items apart where nothing random is
        done to them.
        """
        return [[row for fetch in passes[epoch].fetches for row in fetch.rows if row] for passes in self.ranks]

    @property
    def epochs(self) -> int:
        return min(map(len, self.ranks))


def _item(order: e.Order | None, index: int) -> Hashable:
    assert order is not None
    known = order.are_positions and order.entries and 0 <= index < len(order.entries)
    return order.entries[index] if known and order.entries else (order.fingerprint, index)


def streams_of(launch: Launch) -> list[Stream]:
    keys = Counter(key for rank in launch.ranks for key in rank.streams)
    if not keys:
        raise Skipped("the script trained on no batch of a torch DataLoader: if it reads far ahead, raise --batches")
    return [Stream([rank.streams[key] for rank in launch.ranks if key in rank.streams]) for key in keys]


def judge_streams(launch: Launch, judge: Callable[[Stream], object]) -> None:
    """Names the loader in a finding."""

    def named(stream: Stream) -> None:
        try:
            judge(stream)
        except Violation as violation:
            raise type(violation)(f"with {naming.loader(stream.loader)}, {violation}", violation.chart) from None

    judge_each(streams_of(launch), named)
