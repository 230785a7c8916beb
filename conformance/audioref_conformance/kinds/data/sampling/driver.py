"""Puts a sampler in the training loop, for one input of a requirement."""

import abc
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from hypothesis import assume, strategies as st
from typing_extensions import Self

from audioref_conformance.kinds.data.dealing.driver import Dealer
from audioref_conformance.kinds.data.dealing.resuming import Interruptions, need_state
from audioref_conformance.kinds.data.sampling.script import SamplerScript, SamplerSetup
from audioref_conformance.kinds.toolkit import AdapterError, Trial
from audioref_conformance.traces import Trace
from audioref_conformance.traces.loop import Layout
from audioref_conformance.traces.recording import Data, Setup, record

HASH_HINT = "`hash` of a string, the order of a set, the clock and the process id all differ between processes"
SEEDS = st.integers(0, 2000)
# Enough to cross two boundaries between passes.
ENDLESS_PASSES = 3

Recorder = Callable[[Trial[Any], Setup, int], Trace]


@dataclasses.dataclass(frozen=True)
class Deal(Dealer):
    """One epoch of a dataset, as the subject deals it out to the ranks. Each kind adds the fields of its dataset.

    Attributes:
        shuffle: Left out, it shuffles if it can.
        steps: For a law on orders, how many indices or batches a rank should have at least.
        stops: For a law on resuming, the numbers of steps from one restart to the next.
        steps_to_reshard: How many steps a rank needs for another deal to give it a tenth of other items.
    """

    trial: Trial[Any]
    world_size: int = 1
    seed: int = 0
    shuffle: bool | None = None
    epoch: int = 0
    steps: int = 0
    stops: Sequence[int] = ()
    steps_to_reshard: ClassVar[int]
    why_one_epoch = "the subject has no set_epoch; build it with a new seed for each epoch"

    @abc.abstractmethod
    def layouts(self) -> dict[str, Any]:
        """A strategy for each field."""

    @abc.abstractmethod
    def edges(self) -> list[dict[str, Any]]:
        """Values of the fields that are always tried."""

    @abc.abstractmethod
    def stopping_cases(self) -> list[dict[str, Any]]:
        """Likewise, each with one of ``stops``."""

    @abc.abstractmethod
    def with_steps(self, steps: int, world_size: int) -> Self:
        """Over a dataset that gives each rank at least ``steps`` units to shuffle."""

    @abc.abstractmethod
    def setup(self, **options: Any) -> SamplerSetup:
        """``options`` are further fields of the setup."""

    @property
    def traits(self) -> Any:
        return self.trial.traits

    @property
    def is_endless(self) -> bool:
        return self.traits.tail == "endless"

    @property
    def step(self) -> int:
        """What an offset is a multiple of."""
        return 1

    def of(self, **fields: Any) -> Self:
        return dataclasses.replace(self, **fields)

    def ranks_and_orders(self, most_ranks: int) -> dict[str, Any]:
        """Strategies for the fields that all deals have."""
        shuffles = {"optional": [False, True], "always": [True], "never": [False]}[self.traits.shuffles]
        ranks = st.integers(1, most_ranks if self.traits.sharded else 1)
        return {"world_size": ranks, "seed": SEEDS, "shuffle": st.sampled_from(shuffles), "epoch": st.integers(0, 5)}

    def suiting(self, cases: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """The pinned cases that the subject's traits allow, with the usual seed, shuffle and epoch."""
        usual = {"seed": 0, "shuffle": usual_shuffle(self.trial), "epoch": 1}
        return [case | usual | case for case in cases if self.traits.sharded or case["world_size"] == 1]

    def unless_quick(self, case: dict[str, Any]) -> list[dict[str, Any]]:
        """The pinned input of a part that starts a second interpreter, which the quick profile has no time for."""
        return [] if self.trial.profile == "quick" else self.suiting([case])

    def setup_over(self, data: Data, **options: Any) -> SamplerSetup:
        shuffle = usual_shuffle(self.trial) if self.shuffle is None else self.shuffle
        layout = Layout(self.world_size, workers=0)
        return SamplerSetup(data, layout, first_epoch=self.epoch, seed=self.seed, shuffle=shuffle, **options)

    def script(self, rank: int = 0, **options: Any) -> SamplerScript:
        return self.setup(**options).script(self.trial, rank)

    def trace(self, setup: Setup, epochs: int | None = None) -> Trace:
        return record(self.trial, setup, epochs or 3)

    def dealt(self, recorder: Recorder = record, **options: Any) -> Trace:
        """The epoch, from objects that have served the one before."""
        return recorder(self.trial, self.setup(is_used=True, **options), ENDLESS_PASSES if self.is_endless else 1)

    def shares(self, recorder: Recorder = record, **options: Any) -> list[list[int]]:
        """Each rank's items in ``dealt``, in the order of their coming."""
        return [
            [row.item for epoch in epochs for row in epoch.rows] for epochs in self.dealt(recorder, **options).ranks
        ]

    def last_ranks_steps(self, **options: Any) -> list[list[int]]:
        """The items of each step that a new sampler yields on the last rank: in the epoch, or in a few passes."""
        script = self.script(self.world_size - 1, **options)
        epochs = range(self.epoch, self.epoch + (ENDLESS_PASSES if self.is_endless else 1))
        return [[row.item for row in rows] for epoch in epochs for rows in script.setup.read(script, epoch)]

    def unbroken_steps(self, stop: int, **options: Any) -> list[list[int]]:
        """``last_ranks_steps``, if there is more to them after ``stop`` and they are the same each time."""
        whole, again = (self.last_ranks_steps(**options) for _ in range(2))
        # At the very end of an epoch, going on with nothing and going on with the next epoch are both sound.
        assume(stop < len(whole) and whole == again)
        return whole

    def traces(self) -> list[Trace]:
        return [self.dealt()]

    def repeating_traces(self) -> list[Trace]:
        return [self.with_steps(10, world_size=8).dealt()]

    def shuffled_setups(self) -> list[Setup]:
        return [self.with_steps(self.steps, self.world_size).setup()]

    def sharded_setup(self) -> Setup:
        return self.with_steps(self.steps_to_reshard, world_size=2).setup()

    def interruptions(self, **options: Any) -> list[Interruptions]:
        """The last rank goes on to the end of the epoch, and through the next if it has ``set_epoch``."""
        rank, stops = self.world_size - 1, list(itertools.accumulate(self.stops))
        need_state(script := self.script(rank, **options), self.epoch)
        left = len(self.unbroken_steps(stops[-1], **options)) - stops[-1]
        if script.has_epochs:
            epochs, left = 2, left + script.setup.most_steps
        else:
            epochs, left = (ENDLESS_PASSES, left) if self.is_endless else (1, script.setup.most_steps)
        return [Interruptions(script.setup, {rank: stops}, epochs, left, with_draws=True)]


def record_elsewhere(trial: Trial[Any], setup: Setup, epochs: int) -> Trace:
    """In a Python process whose strings hash differently."""
    return trial.elsewhere(lambda own: record(own, setup, epochs))


def usual_shuffle(trial: Trial[Any]) -> bool:
    return trial.traits.shuffles != "never"


def first_item(sampler: Any) -> Any:
    """For smoke calls."""
    if not (hasattr(sampler, "__iter__") or hasattr(sampler, "__getitem__")) or isinstance(sampler, str | bytes | dict):
        raise AdapterError(f"the adapter returned {type(sampler).__name__}, which is no iterable of indices")
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(0)
    return next(iter(sampler), None)
