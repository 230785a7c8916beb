"""Builds a sampler for each rank as a training loop would, and reads its epochs."""

import abc
import dataclasses
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal, TypeVar

from hypothesis import reject, strategies as st
from typing_extensions import Self

from audioref_conformance import laws
from audioref_conformance.kinds.toolkit import (
    AdapterError,
    NotApplicable,
    Traits,
    Trial,
    Violation,
    brief,
    expect,
    trait,
)

T = TypeVar("T")


REPEATS_MEANING = (
    "True if an epoch repeats some items and leaves out others on purpose, as with repeated augmentation or weighted "
    "draws with replacement."
)
REPEATS_HINT = "it repeats items even on one process; if that is meant, declare repeats=True"


class SamplingTraits(Traits):
    shuffles: Literal["optional", "always", "never"] = trait(
        "Whether it follows the `shuffle` argument, or shuffles `always` or `never`.",
        default="optional",
        bears_on=("ordered", "reshuffles", "seed_matters"),
    )
    seeded: bool = trait("False if it takes no seed.", default=True)
    sharded: bool = trait("False if it serves one process only; `world_size` is then always 1.", default=True)
    repeats: bool = trait(REPEATS_MEANING, default=False)


SamplingTrial = Trial[SamplingTraits]

SHUFFLING = {"shuffles": ("optional", "always")}
SHARDED = {"sharded": (True,)}
EACH_ONCE = {"repeats": (False,)}

HASH_HINT = "`hash` of a string, the order of a set, the clock and the process id all differ between processes"

# An epoch that is this many times the dataset is taken for endless, even where items repeat on purpose.
MOST_REPEATS = 1000

SEEDS = st.integers(0, 2000)


def usual_shuffle(trial: SamplingTrial) -> bool:
    return trial.traits.shuffles != "never"


@dataclasses.dataclass(frozen=True)
class Deal(abc.ABC):
    """One epoch of a dataset, as the subject deals it out to the ranks. Each kind adds the fields of its dataset.

    Attributes:
        unit: What its sampler yields, each of which is a *step*.
        steps_to_reshard: How many steps a rank needs for another deal to give it a tenth of other items.
    """

    trial: Trial[Any]
    world_size: int = 1
    seed: int = 0
    shuffle: bool = True
    epoch: int = 0
    unit: ClassVar[str]
    steps_to_reshard: ClassVar[int]

    @abc.abstractmethod
    def layouts(self) -> dict[str, Any]:
        """A strategy for each field."""

    @abc.abstractmethod
    def edges(self) -> list[dict[str, Any]]:
        """Values of the fields that are always tried."""

    @abc.abstractmethod
    def stopping_cases(self) -> list[tuple[dict[str, Any], int]]:
        """Values of the fields, each with a number of steps to stop after."""

    @abc.abstractmethod
    def with_steps(self, steps: int, world_size: int) -> Self:
        """Over a dataset that gives each rank at least ``steps`` units to shuffle."""

    @abc.abstractmethod
    def build(self, rank: int, *start: int) -> Any:
        """``start`` is an epoch and an offset, for an adapter that takes them."""

    @abc.abstractmethod
    def read(self, sampler: Any) -> Iterator[Any]:
        """One iteration, lazily: an epoch, or the first few passes of an endless sampler."""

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

    def construct(self, data: tuple[Any, ...], rank: int, start: tuple[int, ...], may_refuse: bool) -> Any:
        """Call the adapter. Refusing at once a dataset too small for the ranks is sound, and discards the example."""
        try:
            return self.trial.call(*data, self.world_size, rank, self.seed, self.shuffle, *start)
        except (ValueError, AssertionError, RuntimeError):
            if may_refuse:
                reject()
            raise

    def ready(self, rank: int) -> Any:
        """As in training, the same object has served the epoch before, and whatever that left behind is still there."""
        sampler = self.build(rank)
        # One that is endless may go on from where it was left, in the middle of a pass.
        if self.epoch and hasattr(sampler, "set_epoch") and not self.is_endless:
            list(self.read(at_epoch(sampler, self.epoch - 1)))
        return at_epoch(sampler, self.epoch)

    def shards(self, rng_seed: int = 0) -> list[list[Any]]:
        """Each rank's steps. As in training, the global RNGs are in another state on each rank."""
        shards = []
        for rank in range(self.world_size):
            self.trial.seed_global_rngs(rng_seed + rank)
            shards.append(list(self.read(self.ready(rank))))
        return shards

    def shards_elsewhere(self) -> list[list[Any]]:
        """``shards``, in a Python process whose strings hash differently."""
        sort, fields = type(self), {field.name: getattr(self, field.name) for field in dataclasses.fields(self)[1:]}
        return self.trial.elsewhere(lambda trial: sort(trial, **fields).shards())

    def epochs(self, sampler: Any) -> Iterator[list[Any]]:
        """Its steps in epoch after epoch."""
        return (list(self.read(at_epoch(sampler, epoch))) for epoch in itertools.count())

    def changing_epochs(self) -> Iterator[list[int]]:
        """Rank 0's items in epoch after epoch. One whose order never changes is left to ``reshuffles``."""
        epochs = (items_in(steps) for steps in self.epochs(self.build(0)))
        first, changed = next(epochs), False
        yield first
        for number, order in enumerate(epochs, 1):
            changed = changed or order not in (first, [])
            if not changed and number == laws.CORRELATED_EPOCHS - 1:
                raise NotApplicable("its order doesn't change from one epoch to the next")
            yield order or first


def at_epoch(sampler: T, epoch: int) -> T:
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    return sampler


def first_item(sampler: Any) -> Any:
    """For smoke calls."""
    if not (hasattr(sampler, "__iter__") or hasattr(sampler, "__getitem__")) or isinstance(sampler, str | bytes | dict):
        raise AdapterError(f"the adapter returned {type(sampler).__name__}, which is no iterable of indices")
    return next(iter(at_epoch(sampler, 0)), None)


def items_in(steps: list[Any]) -> list[int]:
    return [item for step in steps for item in (step if isinstance(step, list) else [step])]


def as_index(value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise Violation(f"it yields {brief(value)}, which is not an integer") from None


def bounded(items: Iterator[T], most: int) -> Iterator[T]:
    for count, item in enumerate(items):
        expect(count < most, f"the epoch doesn't end: it was cut off after {most} items")
        yield item
