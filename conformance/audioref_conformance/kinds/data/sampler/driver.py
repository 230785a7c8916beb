"""Inputs for samplers, and what their tails explain."""

from dataclasses import dataclass, replace
from typing import Any

from hypothesis import strategies as st
from typing_extensions import Self

from audioref_conformance import laws
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial
from audioref_conformance.kinds.data.sampling.driver import Deal
from audioref_conformance.kinds.data.sampling.script import SamplerSetup, as_row
from audioref_conformance.traces import Epoch, Row, Trace

# An epoch that is this many times the dataset is taken for endless, even where items repeat on purpose.
_MOST_REPEATS = 1000


@dataclass(frozen=True)
class Indices:
    """A dataset of which a sampler knows only the size. Each step is a batch of one row."""

    size: int

    def __len__(self) -> int:
        return self.size

    def for_adapter(self) -> tuple[int]:
        return (self.size,)

    def rows(self, batch: Any) -> list[Row]:
        return [as_row(batch)]


@dataclass(frozen=True)
class IndexDeal(Deal):
    size: int = 24
    steps_to_reshard = 60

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

    def stopping_cases(self) -> list[dict[str, Any]]:
        """An endless sampler also stops between passes, in its second and third, and where a step spans two."""
        stops = [(1, 5), (2, 5), (3, 5), *[(1, 25), (1, 30), (2, 12), (2, 27)] * self.is_endless]
        return self.suiting([{"size": 25 * self.step, "world_size": n, "epoch": 3, "stops": [at]} for n, at in stops])

    def with_steps(self, steps: int, world_size: int) -> Self:
        # Also if the units are batches, or each item comes four times.
        size = steps * world_size * self.step * (4 if self.traits.repeats else 1)
        return self.of(size=size, world_size=world_size)

    def setup(self, **options: Any) -> SamplerSetup:
        if self.size <= self.world_size:
            self.trial.reaches_edge("fewer_items_than_ranks")
        most = (_MOST_REPEATS if self.traits.repeats else 4) * (self.size + self.round_size)
        return self.setup_over(Indices(self.size), most_steps=most, may_refuse=self.size < self.round_size, **options)

    def with_tail(self, trace: Trace, padded: bool) -> tuple[Trace, laws.Tail]:
        tail, size = self.traits.tail, self.size
        if padded:
            allowed = -size % self.round_size if tail in ("pad", "endless") else 0
            trace = self.whole_passes(trace, size // self.round_size * self.step)
        else:
            allowed = size % self.round_size if tail in ("drop", "endless") else 0
            trace = self.whole_passes(trace, -(-size // self.world_size))
        return trace, laws.Tail(allowed, f"tail={tail!r} explains {allowed}")

    def whole_passes(self, trace: Trace, steps: int) -> Trace:
        """Where the ranks don't divide the dataset, endless samplers differ on where later passes begin. Only the first
        ``steps`` indices of each rank are then kept.
        """
        if not (self.is_endless and self.size % self.round_size):
            return trace
        return replace(trace, ranks=[[Epoch(first.batches[:steps])] for first, *_ in trace.ranks])

    def order(self, global_seed: int = 0) -> list[int]:
        """What a new sampler yields on one process."""
        return [index for (index,) in self.last_ranks_steps(global_seed=global_seed)]


def layouts(trial: SamplerTrial) -> dict[str, Any]:
    return IndexDeal(trial).layouts()


def edge_layouts(trial: SamplerTrial) -> list[dict[str, Any]]:
    return IndexDeal(trial).edges()


def spanning_passes(*cases: tuple[int, int]) -> Any:
    """Inputs for a sharded, endless sampler, with ranks that don't divide the dataset."""
    pinned = [{"size": size, "world_size": world_size} for size, world_size in cases]
    return lambda trial: pinned if trial.traits.tail == "endless" and trial.traits.sharded else []
