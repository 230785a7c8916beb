"""What a record store has to do."""

import os
import pickle
from typing import Any

import cloudpickle
import numpy as np
from hypothesis import strategies as st

from audioref_conformance.kinds.data.record_store.contract import KIND
from audioref_conformance.kinds.data.record_store.driver import Written, plain, written
from audioref_conformance.kinds.data.record_store.traits import RecordStoreTrial
from audioref_conformance.kinds.data.workers import WORKERS, in_workers
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation, expect
from audioref_conformance.traces.processes import other_start_methods

_FRAMES = st.lists(st.integers(1, 40), min_size=1, max_size=12)
# Items on both sides of the sizes of file buffers, so that some reads come from a buffer and some from the file.
_MIXED_FRAMES = [3, 450, 17, 60, 1, 30] * 4


# 11 items tell numeric order from that of file names, and 1,000 frames overflow a 16-bit length.
@KIND.must(given={"frames": _FRAMES}, pinned=[{"frames": [1]}, {"frames": [2] * 11}, {"frames": [1000, 1, 5]}], cost=3)
def round_trip(trial: RecordStoreTrial, frames: list[int]) -> None:
    """The store has as many items as were written, and each comes back at its position with the same dtypes, shapes
    and bits.

    A lost, reordered or rounded item gives no error: the model trains on other data than was prepared.
    """
    with written(trial, frames) as store:
        opened = store.open()
        expect(len(opened) == len(frames), f"the store's length is {len(opened)}, not {len(frames)}")
        for position in range(len(frames)):
            store.expect_item(position, opened[position])


@KIND.must(
    given={"frames": _FRAMES, "reads": st.lists(st.integers(0, 11), min_size=1, max_size=20)},
    pinned=[{"frames": [4, 4, 4, 9], "reads": [3, 0, 0, 2, 1, 0, 3, 3, 1]}],
    cost=3,
)
def any_order(trial: RecordStoreTrial, frames: list[int], reads: list[int]) -> None:
    """Items can be read in any order, and again, and a later read leaves an earlier item as it was. (Positions wrap
    round the store's length.)

    Training reads in shuffled order and holds a batch of items at once, so a stale cache or a reused buffer pairs
    wrong data with an index.
    """
    with written(trial, frames) as store:
        opened = store.open()
        held = []
        for position in (read % len(frames) for read in reads):
            held.append((position, opened[position]))
            store.expect_item(*held[-1])
        for position, item in held:
            store.expect_item(position, item, "after later reads, an item that was right has changed: ")


@KIND.must()
def worker_safe(trial: RecordStoreTrial) -> None:
    """DataLoader workers get the right items, also after the main process has read from the store: two forked workers
    at once, and, if the store pickles, a spawned one.

    A file that is opened before `fork` has one offset for all workers, which then get each other's items or garbage.
    """
    positions = np.random.default_rng(0).permutation(4 * list(range(len(_MIXED_FRAMES)))).tolist()
    with written(trial, _MIXED_FRAMES) as store:
        opened = store.open()
        trial.step("read item 0, then fork 2 workers")
        opened[0]
        _expect_reads(trial, store, opened, positions, "fork")
        store.expect_item(1, opened[1], "in the main process, after the workers: ")


@worker_safe.also()
def _in_a_spawned_worker(trial: RecordStoreTrial) -> None:
    methods = other_start_methods(trial)
    positions = list(range(len(_MIXED_FRAMES)))[::-1]
    with written(trial, _MIXED_FRAMES) as store:
        opened = store.open()
        trial.step("read item 0, then spawn a worker")
        opened[0]
        try:
            pickled = _pickled(opened)
        except Violation:
            raise Skipped("the store doesn't pickle, so no worker can be spawned") from None
        for method in methods:
            _expect_reads(trial, store, pickled, positions, method)


@KIND.should(pinned=[{"read_first": False}, {"read_first": True}])
def pickles(trial: RecordStoreTrial, read_first: bool) -> None:
    """An opened store pickles, before and after a read, and both the copy and the original then work.

    Workers are spawned on macOS and Windows, and come from a fork server from Python 3.14. Each gets a pickle.
    """
    with written(trial, [3, 5, 2]) as store:
        opened = store.open()
        if read_first:
            opened[0]
        clone = pickle.loads(_pickled(opened))
        expect(len(clone) == 3, f"the copy has {len(clone)} items, not 3")
        for position in 2, 0, 1:
            store.expect_item(position, clone[position], "in the copy, ")
            store.expect_item(position, opened[position], "in the original, ")


@KIND.should(
    given={"frames": _FRAMES, "file": st.integers(0, 3), "percent_left": st.integers(0, 99)},
    pinned=[{"frames": [5] * 8, "file": file, "percent_left": left} for file in (0, 1) for left in (0, 50, 95)],
    cost=4,
)
def detects_truncation(trial: RecordStoreTrial, frames: list[int], file: int, percent_left: int) -> None:
    """When one of its files is cut short, the store raises, on opening or on reading. It never gives fewer items, or
    other values. (`file` counts from the largest.)

    After an interrupted copy or a full disk, training would go on with part of the data, or with zeros.
    """
    with written(trial, frames) as store:
        files = sorted((p for p in store.folder.rglob("*") if p.is_file()), key=lambda p: (-p.stat().st_size, p))
        if not files:
            raise NotApplicable("the subject wrote no file at the path that it was given")
        victim = files[file % len(files)]
        size = victim.stat().st_size
        os.truncate(victim, size * percent_left // 100)
        cut = f"with {victim.relative_to(store.folder)} cut from {size} to {victim.stat().st_size} bytes, "
        try:
            opened = store.open()
            items = [plain(opened[position]) for position in range(len(opened))]
        except Exception:
            return
        expect(len(items) == len(frames), f"{cut}the store's length is {len(items)}, not {len(frames)}, with no error")
        for position, item in enumerate(items):
            store.expect_item(position, item, cut)


def _pickled(opened: Any) -> bytes:
    """As a DataLoader would pickle it. Only a class that is local to the adapter needs cloudpickle's help."""
    dumps = cloudpickle.dumps if "<locals>" in type(opened).__qualname__ else pickle.dumps
    try:
        return dumps(opened)
    except Exception as error:
        raise Violation(f"the store doesn't pickle: {type(error).__name__}: {error}") from None


class _Reads:
    """Gives each item, or the error that reading it raised. Unpickles ``store`` itself if it is bytes."""

    def __init__(self, store: Any) -> None:
        self.store = store

    def __getitem__(self, position: int) -> tuple[Any, str]:
        try:
            if isinstance(self.store, bytes):
                self.store = pickle.loads(self.store)
            return plain(self.store[position]), ""
        except Exception as error:
            return None, f"{type(error).__name__}: {error}"[:300]


def _expect_reads(trial: RecordStoreTrial, store: Written, opened: Any, positions: list[int], method: str) -> None:
    # Workers that aren't forked share nothing with each other, so one will do.
    workers, reader = (WORKERS, "a forked worker") if method == "fork" else (1, f"a worker started by {method}")
    batches = in_workers(trial, method, _Reads(opened), workers, batch_size=8, sampler=positions, collate_fn=list)
    # Read to the end before anything is judged, so that the workers have gone by then.
    results = [result for batch in batches for result in batch]
    for position, (item, error) in zip(positions, results, strict=True):
        expect(not error, f"in {reader}, reading item {position} raised {error}")
        store.expect_item(position, item, f"in {reader}, ")
