"""How the dataset is shared out over ranks and epochs."""

import warnings
from typing import Any

from hypothesis import strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.loader.contract import KIND
from audioref_conformance.kinds.loader.runs import Script, Setup, all_rows, item_lists, on_each_rank, read_epochs
from audioref_conformance.kinds.loader.traits import LoaderTrial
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


def _setup(world_size: int, batch_size: int, extra_items: int) -> Setup:
    return Setup(world_size * batch_size + extra_items, world_size, batch_size)


def _shares(trial: LoaderTrial, setup: Setup) -> list[list[list[int]]]:
    """For two epochs, the items that each rank read."""
    epochs = zip(*read_epochs(trial, setup, epochs=2), strict=True)
    return [[[row.item for row in all_rows(batches)] for batches in ranks] for ranks in epochs]


@KIND.must(**_SHAPES)
def disjoint(trial: LoaderTrial, **shape: int) -> None:
    """Within an epoch no item is read twice, on one rank or on two, beyond what a padded tail needs.

    Ranks that share items compute the same gradients, so more GPUs buy less data than they seem to.
    """
    setup = _setup(**shape)
    # A tail may be padded to whole batches on each rank, and not only to equal shares.
    allowed = -setup.size % (setup.world_size * setup.batch_size) if trial.traits.tail == "pad" else 0
    for epoch, shares in enumerate(_shares(trial, setup)):
        laws.disjoint(shares, allowed, note=f"in epoch {epoch} over {setup.size} items, where the tail needs {allowed}")


@KIND.must(**_SHAPES)
def covers(trial: LoaderTrial, **shape: int) -> None:
    """An epoch reads every item, but for less than one batch on each rank.

    Part of the corpus is never trained on, or never evaluated.
    """
    setup = _setup(**shape)
    allowed = setup.world_size * setup.batch_size - 1
    for epoch, shares in enumerate(_shares(trial, setup)):
        laws.covers(shares, range(setup.size), allowed, note=f"in epoch {epoch}, where a tail has at most {allowed}")


@KIND.must(applies={"tail": ["pad", "drop"]}, **_SHAPES)
def equal_steps(trial: LoaderTrial, **shape: int) -> None:
    """Every rank gets the same number of batches in an epoch.

    Ranks that take different numbers of steps hang in the last all-reduce.
    """
    laws.equal_steps([batches for (batches,) in read_epochs(trial, _setup(**shape), epochs=1)])


# Two fair shuffles of 12 batches or more agree with a chance of at most 1/12!, which is 2e-9.
@KIND.must(applies={"shuffles": [True]}, pinned=[{"workers": None}, {"workers": 1}])
def reshuffles(trial: LoaderTrial, workers: int | None) -> None:
    """Each epoch has an order of its own.

    The model meets the same batches in the same order for ever, and with ``drop_last`` never sees the same last items.
    """
    for rank, epochs in enumerate(read_epochs(trial, Setup.of(trial, 12, workers=workers), epochs=3)):
        laws.reshuffles([list(map(sorted, item_lists(batches))) for batches in epochs], f"rank {rank}'s epoch")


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
