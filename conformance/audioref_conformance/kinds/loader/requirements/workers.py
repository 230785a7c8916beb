"""What must and must not change with the process that makes a batch."""

import itertools
import multiprocessing
import pickle

from torch.utils.data import DataLoader

from audioref_conformance.kinds.loader.contract import KIND
from audioref_conformance.kinds.loader.items import Row
from audioref_conformance.kinds.loader.runs import (
    Epoch,
    Script,
    Setup,
    all_rows,
    item_lists,
    on_each_rank,
    read_epochs,
    read_rank,
)
from audioref_conformance.kinds.loader.traits import LoaderTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation, brief, expect


@KIND.must(pinned=[{"workers": 1}, {"workers": 2}])
def workers_agree(trial: LoaderTrial, workers: int) -> None:
    """With no workers and with any number, the batches hold the same items in the same order. Random draws may differ.

    Each worker repeats the whole dataset, or a bug can't be reproduced with the workers off.
    """
    # An odd number of batches, so that two workers get unequal shares.
    without, with_workers = (read_epochs(trial, Setup.of(trial, 5, workers=count), 1) for count in (0, workers))
    _need_a_repeatable_order(trial)
    _expect_same_items(without, with_workers, "without workers", f"with {workers}")


@KIND.must(pinned=[{"workers": None}, {"workers": 2}])
def distinct_randomness(trial: LoaderTrial, workers: int | None) -> None:
    """Workers, ranks and epochs don't repeat one another's random draws.

    Augmentation and crops come in identical copies, so the model sees a fraction of the variety that was intended.
    """
    # Sets of at least 8 draws are compared. Even with only 100 possible crops, two fair sets agree with a chance
    # below 8!/100⁸ = 4e-12.
    steps = 2 * -(-8 // (trial.traits.batch_size or 4))
    ranks = read_epochs(trial, Setup.of(trial, steps, world_size=2, workers=workers), epochs=2)
    # Two workers take turns, so the even and the odd batches are each one worker's stream.
    streams = {
        f"the {parity} batches of rank {rank} in epoch {epoch}": all_rows(batches[turn::2])
        for rank, epochs in enumerate(ranks)
        for epoch, batches in enumerate(epochs)
        for turn, parity in enumerate(("even", "odd"))
    }
    for (name, rows), (other_name, other_rows) in itertools.combinations(streams.items(), 2):
        _expect_other_draws(rows, other_rows, f"{name} and {other_name}")
    first, second = ({row.item: row for epochs in ranks for row in all_rows(epochs[epoch])} for epoch in (0, 1))
    both = sorted(first.keys() & second.keys())
    _expect_other_draws([first[item] for item in both], [second[item] for item in both], "each item's epochs 0 and 1")


@KIND.should()
def spawns(trial: LoaderTrial) -> None:
    """Workers that are spawned give the same items as forked ones. For that, all that a worker needs must pickle.

    A lambda or an open file stops the loader on macOS and Windows, on Python 3.14, and wherever CUDA rules out forking.
    """
    on_each_rank(trial, Setup.of(trial, 3, workers=1), _expect_worker_parts_to_pickle)


@spawns.also(tier="with a spawned worker", essential=True)
def _spawned_worker_agrees(trial: LoaderTrial) -> None:
    if trial.profile == "quick":
        raise Skipped("starting one takes seconds, which the quick profile doesn't spend")
    setup = Setup.of(trial, 3, workers=1)
    _need_a_repeatable_order(trial)
    usual = read_epochs(trial, setup, epochs=1)
    trial.step("spawn a worker")
    _expect_same_items(usual, on_each_rank(trial, setup, _read_spawned), "as usual", "with a spawned worker")


def _need_a_repeatable_order(trial: LoaderTrial) -> None:
    first, second = (read_epochs(trial, Setup.of(trial, 12), epochs=1)[0][0] for _ in range(2))
    if item_lists(first) != item_lists(second):
        raise NotApplicable("its order differs from one run to the next, whatever the workers")


def _expect_same_items(ranks: list[list[Epoch]], others: list[list[Epoch]], name: str, other_name: str) -> None:
    for (batches,), (other_batches,) in zip(ranks, others, strict=True):
        items, other_items = item_lists(batches), item_lists(other_batches)
        expect(items == other_items, f"the batches are {brief(items)} {name}, but {brief(other_items)} {other_name}")


def _expect_other_draws(rows: list[Row], other_rows: list[Row], what: str) -> None:
    """The draws are sorted, since a collater may sort its rows."""
    for source in rows[0].draws if len(rows) >= 8 else ():
        draws, other_draws = (sorted(row.draws.get(source, 0) for row in some) for some in (rows, other_rows))
        expect(draws != other_draws, f"{what} get the same draws from {source}")


def _expect_worker_parts_to_pickle(trial: LoaderTrial, setup: Setup, rank: int) -> None:
    loader = Script(trial, setup, rank).loader
    if not (isinstance(loader, DataLoader) and loader.num_workers and loader.multiprocessing_context is None):
        return
    for name in ("dataset", "collate_fn", "worker_init_fn"):
        try:
            pickle.dumps(getattr(loader, name))
        except RuntimeError:
            continue  # Locks and shared values pickle only while a process is really being spawned.
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise Violation(f"the loader's {name} can't be sent to a spawned worker: {error}") from None


def _read_spawned(trial: LoaderTrial, setup: Setup, rank: int) -> list[Epoch]:
    usual = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        return read_rank(trial, setup, rank, epochs=1)
    finally:
        multiprocessing.set_start_method(usual, force=True)
