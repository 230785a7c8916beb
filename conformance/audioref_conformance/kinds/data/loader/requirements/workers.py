"""What must not change with the process that makes a batch."""

import itertools
import multiprocessing
import pickle
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from audioref_conformance.kinds.data.loader.contract import KIND
from audioref_conformance.kinds.data.loader.layouts import layouts, observe, setup_of
from audioref_conformance.kinds.data.loader.runs import (
    Epoch,
    Script,
    Setup,
    item_lists,
    item_order,
    on_each_rank,
    read_epochs,
    read_rank,
)
from audioref_conformance.kinds.data.loader.traits import LoaderTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation, brief, expect


def _worker_counts(trial: LoaderTrial) -> list[dict[str, int]]:
    plainest = layouts(trial)[0] | {"workers": 1}
    return [plainest, *(layout for layout in layouts(trial) if layout["workers"])]


def _without_and_with(trial: LoaderTrial, setup: Setup) -> tuple[list[Epoch], list[Epoch]]:
    """Each rank's first epoch, without workers and with ``setup``'s."""
    without = observe(trial, replace(setup, workers=0), epochs=1)
    # Other requirements read the layouts with two workers, for longer.
    with_workers = observe(trial, setup, epochs=1 if setup.workers == 1 else None)
    return [epochs[0] for epochs in without], [epochs[0] for epochs in with_workers]


def _expect_same_items(trial: LoaderTrial, setup: Setup, epochs: Sequence[list[Epoch]], names: Sequence[str]) -> None:
    """The ranks of each of two ``epochs`` read the same items between them, but for the two tails."""
    if trial.traits.repeats:
        return
    first, second = (Counter(itertools.chain(*map(item_order, ranks))) for ranks in epochs)
    for more, fewer, name, other_name in ((first, second, names[0], names[1]), (second, first, names[1], names[0])):
        extra = sorted((more - fewer).elements())
        found = (
            f"an epoch has {more.total()} items {name} and {fewer.total()} {other_name}, where it lacks {brief(extra)}"
        )
        expect(len(extra) < 2 * setup.round_size(trial), found)


@KIND.must(pinned=_worker_counts)
def workers_agree(trial: LoaderTrial, **layout: Any) -> None:
    """It runs with no workers and with any number, and an epoch holds the same items, but for its tail.

    Each worker repeats the whole dataset, or a bug can't be looked for with the workers off.
    """
    setup = setup_of(trial, **layout)
    _expect_same_items(
        trial, setup, _without_and_with(trial, setup), ("without workers", f"with num_workers={setup.workers}")
    )


@KIND.should(pinned=_worker_counts)
def workers_keep_order(trial: LoaderTrial, **layout: Any) -> None:
    """Over an indexed dataset, the batches are the same with no workers and with any number. Random draws may differ.

    A bad batch can't be found again with the workers off.
    """
    setup = setup_of(trial, **layout)
    if not on_each_rank(trial, setup, _is_indexed)[0]:
        raise NotApplicable("it is no DataLoader over an indexed dataset, and a stream's batches follow its workers")
    without, with_workers = _without_and_with(trial, setup)
    again = [batches for (batches,) in read_epochs(trial, replace(setup, workers=0), epochs=1)]
    for batches, repeated, others in zip(without, again, with_workers, strict=True):
        items, other_items = item_lists(batches), item_lists(others)
        if items != item_lists(repeated):
            raise NotApplicable("its order differs from one run to the next, whatever the workers")
        found = f"the batches are {brief(items)} without workers, but {brief(other_items)} with {setup.workers}"
        expect(items == other_items, found)


def _is_indexed(trial: LoaderTrial, setup: Setup, rank: int) -> bool:
    loader = Script(trial, setup, rank).loader
    return isinstance(loader, DataLoader) and not isinstance(loader.dataset, IterableDataset)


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
    # Whole batches and shards, so that there is no tail.
    setup = Setup.of(trial, 8, workers=1)
    usual = sorted(item for (batches,) in read_epochs(trial, setup, epochs=1) for item in item_order(batches))
    trial.step("spawn a worker")
    spawned = sorted(item for (batches,) in on_each_rank(trial, setup, _read_spawned) for item in item_order(batches))
    # Where a loader leaves items out, it may pick them at random.
    comparable = usual == list(range(setup.size)) and not trial.traits.repeats
    found = f"an epoch has the items 0…{setup.size - 1} as usual, but {brief(spawned)} with a spawned worker"
    expect(spawned == usual or not comparable, found)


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
