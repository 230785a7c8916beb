"""What the two sampler kinds share: reading an epoch, and the test of resuming."""

import itertools
import operator
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from hypothesis import assume, reject, strategies as st

from audioref_conformance.kinds.toolkit import AdapterError, Trait, Trial, Violation, brief, expect, need

T = TypeVar("T")

SHARED_TRAITS = {
    "shuffles": Trait(
        "optional",
        "Whether it follows the `shuffle` argument, or shuffles `always` or `never`.",
        ("optional", "always", "never"),
    ),
    "seeded": Trait(True, "False if it takes no seed."),
    "sharded": Trait(True, "False if it serves one process only; `world_size` is then always 1."),
}
SHUFFLING = {"shuffles": ("optional", "always")}

HASH_HINT = "`hash` of a string, the order of a set, the clock and the process id all differ between processes"

SEEDS = st.integers(0, 2000)
EPOCHS = st.integers(0, 5)


def world_sizes(trial: Trial, largest: int) -> st.SearchStrategy[int]:
    return st.integers(1, largest if trial.traits.sharded else 1)


def shuffles(trial: Trial) -> st.SearchStrategy[bool]:
    return st.sampled_from({"optional": [False, True], "always": [True], "never": [False]}[trial.traits.shuffles])


def usual_shuffle(trial: Trial) -> bool:
    return trial.traits.shuffles != "never"


def suiting(trial: Trial, cases: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The pinned cases that the subject's traits allow, with the usual seed, shuffle and epoch."""
    usual = {"seed": 0, "shuffle": usual_shuffle(trial), "epoch": 1}
    return [case | usual | case for case in cases if trial.traits.sharded or case["world_size"] == 1]


def unless_quick(trial: Trial, case: dict[str, Any]) -> list[dict[str, Any]]:
    """The pinned input of a part that starts a second interpreter, which the quick profile has no time for."""
    return [] if trial.profile == "quick" else suiting(trial, [case])


def construct(trial: Trial, *args: Any, may_refuse: bool) -> Any:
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


def expect_equal_steps(shards: Sequence[Sequence[Any]], unit: str) -> None:
    for rank, shard in enumerate(shards):
        expect(len(shard) == len(shards[0]), f"rank 0 yields {len(shards[0])} {unit}, rank {rank} yields {len(shard)}")


def expect_resumes(
    trial: Trial, build: Callable[[], Any], read: Callable[[Any], Iterator[T]], epoch: int, stops: Sequence[int]
) -> None:
    """Restarting after each number of items in ``stops`` must give the items of an unbroken run.

    Args:
        build: Makes the sampler anew.
        read: Starts an iteration, which must be finite.
    """
    trial.seed_global_rngs(0)
    unbroken = build()
    need(unbroken, "state_dict", "load_state_dict")
    expected = list(read(at_epoch(unbroken, epoch)))
    # At the very end of an epoch, going on with nothing and going on with the next epoch are both sound.
    assume(sum(stops) < len(expected))
    next_epoch = list(read(at_epoch(unbroken, epoch + 1))) if hasattr(unbroken, "set_epoch") else None

    trial.seed_global_rngs(0)
    sampler = at_epoch(build(), epoch)
    items = read(sampler)
    assume(list(itertools.islice(items, stops[0])) == expected[: stops[0]])
    done = stops[0]
    for restart, stop in enumerate([*stops[1:], len(expected) - sum(stops)], 1):
        state = pickle.loads(pickle.dumps(sampler.state_dict()))
        trial.seed_global_rngs(restart)
        sampler = build()
        sampler.load_state_dict(state)
        items = read(sampler)
        got, wanted = list(itertools.islice(items, stop)), expected[done : done + stop]
        saved = f"state saved {'again ' * (restart > 1)}in epoch {epoch} after {done} items"
        how = "in another order" if sorted(map(str, got)) == sorted(map(str, wanted)) else "with other items"
        expect(got == wanted, f"{saved} resumes {how}: {brief(got)}, where the unbroken run has {brief(wanted)}")
        done += stop
    if trial.traits.tail == "endless":
        return
    extra = list(items)
    expect(not extra, f"the resumed epoch goes on with {brief(extra)} after the unbroken one has ended")
    if next_epoch is not None:
        got = list(read(at_epoch(sampler, epoch + 1)))
        expect(got == next_epoch, f"the epoch after the resumed one is {brief(got)}, not {brief(next_epoch)}")
