"""Inputs for batch samplers, and ways to read them."""

import functools
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hypothesis import strategies as st
from typing_extensions import Self

from audioref_conformance.kinds.data.batch_sampler.contract import budget_for, length_range
from audioref_conformance.kinds.data.batch_sampler.traits import BatchSamplerTrial
from audioref_conformance.kinds.data.sampling.driver import Deal, as_index, bounded, items_in, usual_shuffle
from audioref_conformance.kinds.toolkit import Violation, brief, expect


def spread(trial: BatchSamplerTrial, count: int) -> list[int]:
    """``count`` lengths over the whole range that the subject keeps, in a fixed order that isn't sorted."""
    shortest, longest = length_range(trial)
    lengths = [shortest + (longest - shortest) * i // max(1, count - 1) for i in range(count)]
    return random.Random(count).sample(lengths, count)


@dataclass(frozen=True)
class BatchDeal(Deal):
    """``room`` is how many of the longest item fit in the budget."""

    lengths: Sequence[int] = ()
    room: int = 3
    unit, steps_to_reshard = "batches", 20

    @functools.cached_property
    def budget(self) -> int:
        return budget_for(self.trial, list(self.lengths), self.room)

    @property
    def longest_tail(self) -> int:
        """A tail is at most one step of every rank, in each bucket."""
        return self.budget * self.world_size * self.traits.buckets

    def layouts(self) -> dict[str, Any]:
        # Joined lists run longer than Hypothesis's usual handful, and still shrink to one.
        runs = st.lists(st.lists(st.integers(*length_range(self.trial)), min_size=1), min_size=1, max_size=12)
        lengths = runs.map(lambda lists: [length for run in lists for length in run])
        return {"lengths": lengths, "room": st.integers(1, 6), **self.ranks_and_orders(4)}

    def edges(self) -> list[dict[str, Any]]:
        """Datasets much larger than any tail, so that what is lost or repeated can't pass for one."""
        count = 100 + 30 * self.traits.buckets
        cases = [{"lengths": spread(self.trial, count + n), "room": 3, "world_size": n} for n in (1, 2, 3, 4)]
        return self.suiting([*cases, cases[2] | {"epoch": 0}])

    def stopping_cases(self) -> list[tuple[dict[str, Any], int]]:
        return [(case, 3) for case in self.edges()[:2]]

    def with_steps(self, steps: int, world_size: int) -> Self:
        return self.of(lengths=spread(self.trial, 10 * steps * world_size), world_size=world_size)

    def build(self, rank: int, *start: int) -> Any:
        count = len(self.lengths)
        if count < self.world_size:
            self.trial.reaches_edge("fewer_items_than_ranks")
        too_few = count < self.world_size * self.traits.buckets
        no_whole_step = self.traits.tail == "drop" and self.cost(range(count), "summed") <= self.longest_tail
        return self.construct((list(self.lengths), self.budget), rank, start, may_refuse=too_few or no_whole_step)

    def read(self, sampler: Any) -> Iterator[list[int]]:
        return bounded((_indices(batch) for batch in sampler), 4 * len(self.lengths) + 1000)

    def shares(self, shards: list[list[list[int]]]) -> list[list[int]]:
        """Each rank's items, out of their batches."""
        shares, size = list(map(items_in, shards)), len(self.lengths)
        outside = sorted({index for share in shares for index in share if not 0 <= index < size})
        expect(not outside, f"it yields {brief(outside)}, outside 0…{size - 1}")
        return shares

    def cost(self, items: Iterable[int], frames: str = "summed") -> int:
        """How much of a budget the items take, with frames counted as ``padded`` or ``summed``."""
        lengths = [self.lengths[item] for item in items]
        if self.traits.budget == "items":
            return len(lengths)
        return len(lengths) * max(lengths, default=0) if frames == "padded" else sum(lengths)


def _indices(batch: Any) -> list[int]:
    if not isinstance(batch, Iterable) or getattr(batch, "ndim", 1) == 0:
        raise Violation(f"it yields {brief(batch)}, which is not a list of integers")
    return list(map(as_index, batch))


def dealing(trial: BatchSamplerTrial, **layout: Any) -> BatchDeal:
    return BatchDeal(trial, **{"shuffle": usual_shuffle(trial), **layout})


def layouts(trial: BatchSamplerTrial) -> dict[str, Any]:
    return dealing(trial).layouts()


def edge_layouts(trial: BatchSamplerTrial) -> list[dict[str, Any]]:
    return dealing(trial).edges()


def awkward_layouts(trial: BatchSamplerTrial) -> list[dict[str, Any]]:
    """Lengths that leave buckets empty, make their boundaries coincide, or lie outside what the subject keeps."""
    shortest, longest = length_range(trial)
    count = 12 * trial.traits.buckets
    outside = [shortest - 1] * (shortest > 1) + [longest + 1] * (trial.traits.max_length is not None)
    datasets = [
        [shortest] * count,
        [longest] * count,
        [shortest, longest] * count,
        [shortest] * count + [longest],
        spread(trial, count) + outside,
        [longest],
    ]
    cases = [{"lengths": lengths, "room": 2, "world_size": ranks} for lengths in datasets for ranks in (1, 3)]
    return dealing(trial).suiting(cases)
