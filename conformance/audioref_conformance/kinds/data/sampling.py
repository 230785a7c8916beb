"""What the two sampler kinds share: their traits, and reading an epoch."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar

from hypothesis import reject, strategies as st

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
EPOCHS = st.integers(0, 5)


def world_sizes(trial: SamplingTrial, largest: int) -> st.SearchStrategy[int]:
    return st.integers(1, largest if trial.traits.sharded else 1)


def shuffles(trial: SamplingTrial) -> st.SearchStrategy[bool]:
    return st.sampled_from({"optional": [False, True], "always": [True], "never": [False]}[trial.traits.shuffles])


def usual_shuffle(trial: SamplingTrial) -> bool:
    return trial.traits.shuffles != "never"


def suiting(trial: SamplingTrial, cases: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The pinned cases that the subject's traits allow, with the usual seed, shuffle and epoch."""
    usual = {"seed": 0, "shuffle": usual_shuffle(trial), "epoch": 1}
    return [case | usual | case for case in cases if trial.traits.sharded or case["world_size"] == 1]


def unless_quick(trial: SamplingTrial, case: dict[str, Any]) -> list[dict[str, Any]]:
    """The pinned input of a part that starts a second interpreter, which the quick profile has no time for."""
    return [] if trial.profile == "quick" else suiting(trial, [case])


def construct(trial: SamplingTrial, *args: Any, may_refuse: bool) -> Any:
    """Call the adapter. Refusing at once a dataset too small for the ranks is sound, and discards the example."""
    try:
        return trial.call(*args)
    except (ValueError, AssertionError, RuntimeError):
        if may_refuse:
            reject()
        raise


def at_epoch(sampler: T, epoch: int) -> T:
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    return sampler


def reaching_epoch(sampler: T, epoch: int, read: Callable[[T], Iterator[Any]]) -> T:
    """As in training, the same object has served the epoch before, and whatever that left behind is still there."""
    if epoch and hasattr(sampler, "set_epoch"):
        list(read(at_epoch(sampler, epoch - 1)))
    return at_epoch(sampler, epoch)


def first_item(sampler: Any) -> Any:
    """For smoke calls."""
    if not (hasattr(sampler, "__iter__") or hasattr(sampler, "__getitem__")) or isinstance(sampler, str | bytes | dict):
        raise AdapterError(f"the adapter returned {type(sampler).__name__}, which is no iterable of indices")
    return next(iter(at_epoch(sampler, 0)), None)


def as_index(value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise Violation(f"it yields {brief(value)}, which is not an integer") from None


def bounded(items: Iterator[T], most: int) -> Iterator[T]:
    for count, item in enumerate(items):
        expect(count < most, f"the epoch doesn't end: it was cut off after {most} items")
        yield item


def later_epochs(sampler: T, read: Callable[[T], Iterable[Any]]) -> Iterator[list[Any]]:
    """Epoch after epoch, for a law to draw on. One whose order never changes is left to ``reshuffles``."""
    first, changed = list(read(at_epoch(sampler, 0))), False
    yield first
    for epoch in itertools.count(1):
        order = list(read(at_epoch(sampler, epoch)))
        changed = changed or order not in (first, [])
        if not changed and epoch == laws.CORRELATED_EPOCHS - 1:
            raise NotApplicable("its order doesn't change from one epoch to the next")
        yield order or first
