"""How the dataset is shared out over ranks and workers."""

import warnings
from collections.abc import Callable
from typing import Any

from hypothesis import assume, strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data.loader.contract import KIND
from audioref_conformance.kinds.data.loader.layouts import layouts, observe, setup_of, sharded_layouts
from audioref_conformance.kinds.data.loader.runs import (
    Epoch,
    Script,
    Setup,
    item_order,
    on_each_rank,
)
from audioref_conformance.kinds.data.loader.traits import LoaderTrial
from audioref_conformance.kinds.data.sampling import EACH_ONCE, REPEATS_HINT
from audioref_conformance.kinds.toolkit import expect


def _shapes(trial: LoaderTrial) -> dict[str, Any]:
    """Each rank has at least one full batch, and ``extra_items`` more are shared among them."""
    return {
        "world_size": st.just(2) if trial.traits.process_group else st.integers(1, 4),
        "batch_size": st.just(trial.traits.batch_size) if trial.traits.batch_size else st.integers(1, 4),
        "extra_items": st.integers(0, 24),
    }


def _edges(trial: LoaderTrial) -> list[dict[str, int]]:
    """One item short of another batch on each rank; one item over; and enough that two shuffles surely overlap."""
    batch_size = trial.traits.batch_size or 2
    extras = 2 * batch_size - 1, 1, 64 * batch_size
    return [{"world_size": 2, "batch_size": batch_size, "extra_items": extra} for extra in extras]


_SHAPES: dict[str, Any] = {"given": _shapes, "pinned": _edges, "cost": 3}
Judge = Callable[[LoaderTrial, Setup, list[list[Epoch]]], None]


def _judge_shape(trial: LoaderTrial, judge: Judge, world_size: int, batch_size: int, extra_items: int) -> None:
    least = Setup(0, world_size, batch_size).round_size(trial)
    setup = Setup(least + extra_items, world_size, batch_size)
    try:
        ranks = observe(trial, setup, epochs=2)
    except ValueError:
        # A stream may refuse a dataset that has fewer shards than there are ranks.
        assume(setup.size >= 16 * world_size)
        raise
    judge(trial, setup, ranks)


def _on_every_layout(judge: Judge) -> Callable[..., None]:
    def body(trial: LoaderTrial, world_size: int, workers: int | None) -> None:
        setup = setup_of(trial, world_size, workers)
        judge(trial, setup, observe(trial, setup))

    return body


def _shares(ranks: list[list[Epoch]]) -> list[list[list[int]]]:
    """For each epoch, the items that each rank read."""
    return [list(map(item_order, epoch)) for epoch in zip(*ranks, strict=True)]


def _expect_disjoint(trial: LoaderTrial, setup: Setup, ranks: list[list[Epoch]]) -> None:
    # A tail may be padded to whole batches for each worker, and not only to equal shares.
    # Under a loader that drops its last batch, DistributedSampler still pads the shares.
    allowed = -setup.size % {"pad": setup.round_size(trial), "drop": setup.world_size, "exact": 1}[trial.traits.tail]
    for epoch, shares in enumerate(_shares(ranks)):
        laws.disjoint(shares, allowed, note=f"in epoch {epoch} over {setup.size} items, where the tail needs {allowed}")


def _expect_covered(trial: LoaderTrial, setup: Setup, ranks: list[list[Epoch]]) -> None:
    allowed = setup.round_size(trial) - 1
    for epoch, shares in enumerate(_shares(ranks)):
        laws.covers(shares, range(setup.size), allowed, note=f"in epoch {epoch}, where a tail has at most {allowed}")


def _expect_equal_steps(trial: LoaderTrial, setup: Setup, ranks: list[list[Epoch]]) -> None:
    for epoch, steps in enumerate(zip(*ranks, strict=True)):
        laws.equal_steps(steps, f"batches in epoch {epoch}")


@KIND.must(applies=EACH_ONCE, **_SHAPES)
def disjoint(trial: LoaderTrial, **shape: int) -> None:
    """Within an epoch no item is read twice, by one rank or worker or by two, beyond what a padded tail needs.

    Ranks that share items compute the same gradients, so more GPUs buy less data than they seem to.
    """
    _judge_shape(trial, _expect_disjoint, **shape)


@KIND.must(applies=EACH_ONCE, **_SHAPES)
def covers(trial: LoaderTrial, **shape: int) -> None:
    """An epoch reads every item, but for less than one batch, or one shard, for each worker of each rank.

    Part of the corpus is never trained on, or never evaluated.
    """
    _judge_shape(trial, _expect_covered, **shape)


@KIND.must(applies={"tail": ["pad", "drop"]}, **_SHAPES)
def equal_steps(trial: LoaderTrial, **shape: int) -> None:
    """Every rank gets the same number of batches in an epoch, with workers and without.

    Ranks that take different numbers of steps hang in the last all-reduce.
    """
    _judge_shape(trial, _expect_equal_steps, **shape)


disjoint.also(pinned=layouts)(_on_every_layout(_expect_disjoint))
covers.also(pinned=layouts)(_on_every_layout(_expect_covered))
equal_steps.also(pinned=sharded_layouts)(_on_every_layout(_expect_equal_steps))


@KIND.hint("disjoint", "covers")
def _repeats_on_purpose(trial: LoaderTrial) -> str | None:
    items = item_order(observe(trial, setup_of(trial, **layouts(trial)[0]))[0][0])
    # Far more than padding explains.
    return REPEATS_HINT if len(set(items)) < 0.9 * len(items) else None


@KIND.must(applies={"repeats": [True]})
def ranks_differ(trial: LoaderTrial) -> None:
    """Where items repeat on purpose, the ranks still don't read the same batches in every epoch.

    A weighted sampler with one seed and no sharding gives every GPU the same batch, so eight train as one.
    """
    # Repeated augmentation may give two ranks copies of the same items, but not five.
    setup = setup_of(trial, 2 if trial.traits.process_group else 5, None)
    laws.ranks_differ([list(map(item_order, epochs)) for epochs in observe(trial, setup)])


@KIND.should(pinned=lambda trial: [{"size": 2 * (trial.traits.batch_size or 4) - 2 or 1}, {"size": 1}])
def rejects_empty(trial: LoaderTrial, size: int) -> None:
    """Where the dataset is too small to give each of two ranks a batch, that is an error or a warning.

    A run over a small set, such as for validation, does nothing or waits for ever, and doesn't say why.
    """
    setup = Setup(size, 2, trial.traits.batch_size or 4)
    for rank, silent in enumerate(on_each_rank(trial, setup, _is_silently_empty)):
        expect(
            not silent,
            f"with batch_size={setup.batch_size}, rank {rank} of 2 gets no batch, and nothing says so",
        )


def _is_silently_empty(trial: LoaderTrial, setup: Setup, rank: int) -> bool:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            batches = list(Script(trial, setup, rank).batches(0))
        except Exception:
            return False
        complaints = {str(warning.message) for warning in caught}
        caught.clear()
        if not batches:
            # A warning that an ample dataset draws too, as of pinned memory, says nothing of this.
            list(Script(trial, Setup.of(trial, 2, world_size=2), rank).batches(0))
    return not batches and complaints <= {str(warning.message) for warning in caught}
