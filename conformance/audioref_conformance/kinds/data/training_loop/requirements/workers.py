"""What must not change with the process that makes a batch."""

import pickle
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from torch.utils.data import DataLoader

from audioref_conformance import laws
from audioref_conformance.kinds.data.training_loop.driver import SHARED, Loop
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, brief, expect
from audioref_conformance.traces import Trace
from audioref_conformance.traces.processes import other_start_methods
from audioref_conformance.traces.recording import Setup, Start, on_each_rank, record

_ANY_WORKERS = {"num_workers": [None]}


def _without_and_with(loop: Loop) -> Iterator[tuple[Setup, Trace, Trace]]:
    """For each layout with workers, the same data read without them and with them."""
    for setup in (loop.setup(layout) for layout in loop.layouts() if layout.workers):
        alone = replace(setup, layout=setup.layout._replace(workers=0))
        is_usual = alone.layout in loop.layouts() and alone == loop.setup(alone.layout)
        yield alone, loop.trace(alone, None if is_usual else 1), loop.trace(setup)


def _expect_same_items(loop: Loop, traces: dict[str, Trace]) -> None:
    """The first epochs of two ``traces`` hold the same items, but for their two tails."""
    by_item = {name: loop.by_item(trace) for name, trace in traces.items()}
    allowed = sum(max(laws.usual_tail(each, padded).allowed for padded in (False, True)) for each in by_item.values())
    allowed += round(loop.held_out * len(next(iter(by_item.values())).items))
    counts = [(name, Counter(item for share in each.shares(0) for item in share)) for name, each in by_item.items()]
    for (name, more), (other_name, fewer) in (counts, counts[::-1]):
        extra = sorted((more - fewer).elements())
        found = f"an epoch has {more.total()} items {name} and {fewer.total()} {other_name}"
        expect(len(extra) <= allowed, f"{found}, where it lacks {brief(extra)}")


@SHARED.must(applies=_ANY_WORKERS)
def workers_agree(loop: Loop) -> None:
    """An epoch holds the same items with any number of workers, but for its tail.

    Each worker repeats the whole dataset, or workers lose a part of it.
    """
    loop.need_each_once()
    for _, without, shared in _without_and_with(loop):
        _expect_same_items(loop, {f"with num_workers={without.workers}": without, "with two workers": shared})


@SHARED.should(applies=_ANY_WORKERS)
def workers_keep_order(loop: Loop) -> None:
    """It runs with no workers. Over an indexed dataset, the batches are then the same, though random draws may differ.

    A bad batch can't be found again with the workers off.
    """
    on_each_rank(loop.trial, loop.plainest, _build_without_workers)
    loop.need_each_once()
    for alone, without, shared in _without_and_with(loop):
        if shared.is_stream:
            raise NotApplicable(
                "it is no DataLoader over an indexed dataset, and a stream's batches follow its workers"
            )
        batches, others = ([epoch.item_batches for epoch in trace.epochs[0]] for trace in (without, shared))
        if batches != others and batches != [epoch.item_batches for epoch in record(loop.trial, alone, 2).epochs[0]]:
            raise NotApplicable("its order differs from one run to the next, whatever the workers")
        found = f"the batches are {brief(batches)} without workers, but {brief(others)} with {shared.workers}"
        expect(batches == others, found)


def _build_without_workers(start: Start) -> None:
    if refusal := start().refusal:
        raise refusal


@SHARED.should()
def spawns(loop: Loop) -> None:
    """Workers that are spawned give the same items as forked ones. For that, all that a worker needs must pickle.

    The worker comes from a fork server, and so gets all that by pickle. The thorough profile spawns one too.

    A lambda or an open file stops the loader on macOS and Windows, on Python 3.14, and wherever CUDA rules out forking.
    """
    if loop.traits.num_workers == 0:
        raise NotApplicable("the subject declares num_workers=0")
    on_each_rank(loop.trial, loop.setup(loop.layout(1, 1)), _expect_worker_parts_to_pickle)


@SHARED.also(tier="with a spawned worker", essential=True)
def _spawned_workers_agree(loop: Loop) -> None:
    methods = other_start_methods(loop.trial)
    if loop.traits.num_workers == 0:
        raise NotApplicable("it has no workers")
    setup = loop.setup(loop.layout(1, 1)._replace(workers=1))
    for method in methods:
        usual = loop.trace(loop.plainest)
        loop.trial.begin(f"{setup}, started by {method}")
        started = record(loop.trial, replace(setup, start_method=method), 1)
        if not loop.why_items_repeat():
            _expect_same_items(loop, {"as usual": usual, f"with a worker started by {method}": started})


def _expect_worker_parts_to_pickle(start: Start) -> None:
    loader = start().loader
    if not (isinstance(loader, DataLoader) and loader.num_workers and loader.multiprocessing_context is None):
        return
    for name in ("dataset", "collate_fn", "worker_init_fn"):
        try:
            pickle.dumps(getattr(loader, name))
        except RuntimeError:
            continue  # Locks and shared values pickle only while a process is really being spawned.
        except Exception as error:
            raise Violation(f"the loader's {name} can't be sent to a spawned worker: {error}") from None
