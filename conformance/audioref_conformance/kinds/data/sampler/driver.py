"""Inputs for samplers, and ways to read them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hypothesis import strategies as st
from typing_extensions import Self

from audioref_conformance.kinds.data.sampler.traits import SamplerTrial
from audioref_conformance.kinds.data.sampling.driver import (
    MOST_REPEATS,
    Deal,
    as_index,
    at_epoch,
    bounded,
    usual_shuffle,
)

# Enough to cross two boundaries between passes.
ENDLESS_PASSES = 3


@dataclass(frozen=True)
class IndexDeal(Deal):
    size: int = 24
    unit, steps_to_reshard = "indices", 60

    @property
    def step(self) -> int:
        return self.traits.batch_size

    @property
    def round_size(self) -> int:
        """What the dataset is padded or cut to a multiple of."""
        return self.world_size * self.step

    def layouts(self) -> dict[str, Any]:
        # Past 32 and 256, where CPython's sets stop iterating in order and its small ints stop being shared.
        return {"size": st.one_of(st.integers(1, 40), st.integers(41, 300)), **self.ranks_and_orders(8)}

    def edges(self) -> list[dict[str, Any]]:
        """Even and uneven splits, and more ranks than items, where padding has to wrap more than once."""
        pairs = [(1, 1), (24, 1), (24, 4), (3, 2), (7, 3), (25, 4), (1, 3), (2, 8), (1001, 8)]
        cases = [{"size": size, "world_size": world_size} for size, world_size in pairs]
        return self.suiting([*cases, {"size": 25, "world_size": 4, "epoch": 0}])

    def stopping_cases(self) -> list[tuple[dict[str, Any], int]]:
        """An endless sampler also stops between passes, in its second and third, and where a step spans two."""
        stops = [(1, 5), (2, 5), (3, 5), *[(1, 25), (1, 30), (2, 12), (2, 27)] * self.is_endless]
        cases = ((self.suiting([{"size": 25 * self.step, "world_size": n, "epoch": 3}]), steps) for n, steps in stops)
        return [(suited[0], steps) for suited, steps in cases if suited]

    def with_steps(self, steps: int, world_size: int) -> Self:
        # Also if the units are batches, or each item comes four times.
        size = steps * world_size * self.step * (4 if self.traits.repeats else 1)
        return self.of(size=size, world_size=world_size)

    def build(self, rank: int, *start: int) -> Any:
        if self.size <= self.world_size:
            self.trial.reaches_edge("fewer_items_than_ranks")
        return self.construct((self.size,), rank, start, may_refuse=self.size < self.round_size)

    def stream(self, sampler: Any) -> Iterator[int]:
        return map(as_index, self.trial.enter(iter, sampler))

    def read(self, sampler: Any) -> Iterator[int]:
        if self.is_endless:
            return itertools.islice(self.stream(sampler), ENDLESS_PASSES * -(-self.size // self.world_size))
        most = (MOST_REPEATS if self.traits.repeats else 4) * (self.size + self.round_size)
        return bounded(self.stream(sampler), most)

    def epochs(self, sampler: Any) -> Iterator[list[int]]:
        """Of an endless sampler, the passes of one iteration, which is all that training makes of it."""
        if not self.is_endless:
            return super().epochs(sampler)
        stream = self.stream(at_epoch(sampler, 0))
        return (list(itertools.islice(stream, self.size // self.world_size)) for _ in itertools.count())

    def order(self) -> list[int]:
        """What a new sampler yields on rank 0."""
        return list(self.read(at_epoch(self.build(0), self.epoch)))

    def passes(self, steps: int) -> list[list[list[int]]]:
        """The ranks' shares of each pass over the data.

        Where the ranks don't divide the dataset, endless samplers differ on where later passes begin. Only the first
        ``steps`` indices of each rank are then given.
        """
        shards = self.shards()
        if not self.is_endless:
            return [shards]
        count = 1 if self.size % self.round_size else ENDLESS_PASSES
        return [[shard[number * steps : (number + 1) * steps] for shard in shards] for number in range(count)]


def dealing(trial: SamplerTrial, **layout: Any) -> IndexDeal:
    return IndexDeal(trial, **{"shuffle": usual_shuffle(trial), **layout})


def layouts(trial: SamplerTrial) -> dict[str, Any]:
    return dealing(trial).layouts()


def edge_layouts(trial: SamplerTrial) -> list[dict[str, Any]]:
    return dealing(trial).edges()


def spanning_passes(*cases: tuple[int, int]) -> Any:
    """Inputs for a sharded, endless sampler, with ranks that don't divide the dataset."""
    pinned = [{"size": size, "world_size": world_size} for size, world_size in cases]
    return lambda trial: pinned if trial.traits.tail == "endless" and trial.traits.sharded else []
