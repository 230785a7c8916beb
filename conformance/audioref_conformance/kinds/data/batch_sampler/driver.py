"""Inputs for batch samplers, and what their tails explain."""

import functools
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from hypothesis import strategies as st
from typing_extensions import Self

from audioref_conformance import laws
from audioref_conformance.kinds.data.batch_sampler.contract import budget_for, length_range
from audioref_conformance.kinds.data.batch_sampler.traits import BatchSamplerTrial
from audioref_conformance.kinds.data.sampling.driver import Deal
from audioref_conformance.kinds.data.sampling.script import SamplerSetup, as_row
from audioref_conformance.kinds.toolkit import Violation, brief, expect
from audioref_conformance.traces import Row, Trace


def spread(trial: BatchSamplerTrial, count: int) -> list[int]:
    """``count`` lengths over the whole range that the subject keeps, in a fixed order that isn't sorted."""
    shortest, longest = length_range(trial)
    lengths = [shortest + (longest - shortest) * i // max(1, count - 1) for i in range(count)]
    return random.Random(count).sample(lengths, count)


@dataclass(frozen=True)
class Lengths:
    """A dataset of which a batch sampler knows the items' lengths."""

    lengths: tuple[int, ...]
    budget: int

    def __len__(self) -> int:
        return len(self.lengths)

    def for_adapter(self) -> tuple[list[int], int]:
        return list(self.lengths), self.budget

    def rows(self, batch: Any) -> list[Row]:
        if not isinstance(batch, Iterable) or getattr(batch, "ndim", 1) == 0:
            raise Violation(f"it yields {brief(batch)}, which is not a list of integers")
        return list(map(as_row, batch))


@dataclass(frozen=True)
class BatchDeal(Deal):
    """``room`` is how many of the longest item fit in the budget."""

    lengths: Sequence[int] = ()
    room: int = 3
    steps_to_reshard = 20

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

    def stopping_cases(self) -> list[dict[str, Any]]:
        return [case | {"stops": [3]} for case in self.edges()[:2]]

    def with_steps(self, steps: int, world_size: int) -> Self:
        return self.of(lengths=spread(self.trial, 10 * steps * world_size), world_size=world_size)

    def setup(self, **options: Any) -> SamplerSetup:
        count = len(self.lengths)
        if count < self.world_size:
            self.trial.reaches_edge("fewer_items_than_ranks")
        too_few = count < self.world_size * self.traits.buckets
        no_whole_step = self.traits.tail == "drop" and self.cost(range(count), "summed") <= self.longest_tail
        data = Lengths(tuple(self.lengths), self.budget)
        return self.setup_over(data, most_steps=4 * count + 1000, may_refuse=too_few or no_whole_step, **options)

    def with_tail(self, trace: Trace, padded: bool) -> tuple[Trace, laws.Tail]:
        outside = sorted({row.item for row in trace.rows}.difference(trace.items))
        expect(not outside, f"it yields {brief(outside)}, outside 0…{len(self.lengths) - 1}")
        tail = self.traits.tail
        is_its_way = tail == ("pad" if padded else "drop")
        advice = f" (if it has to {tail} each bucket apart, declare buckets=N)" * (
            is_its_way and self.traits.buckets == 1
        )
        return trace, laws.Tail(
            self.longest_tail if is_its_way else 0, f"tail={tail!r} explains less{advice}", self.cost
        )

    def cost(self, items: Iterable[int], frames: str = "summed") -> int:
        """How much of a budget the items take, with frames counted as ``padded`` or ``summed``."""
        lengths = [self.lengths[item] for item in items]
        if self.traits.budget == "items":
            return len(lengths)
        return len(lengths) * max(lengths, default=0) if frames == "padded" else sum(lengths)


def layouts(trial: BatchSamplerTrial) -> dict[str, Any]:
    return BatchDeal(trial).layouts()


def edge_layouts(trial: BatchSamplerTrial) -> list[dict[str, Any]]:
    return BatchDeal(trial).edges()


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
    return BatchDeal(trial).suiting(cases)
