"""Reads a store through real DataLoader workers."""

import multiprocessing
import pickle
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

from torch.utils.data import DataLoader, Dataset

from audioref_conformance.kinds.data.record_store.driver import plain

_BATCH = 8
# A race between a seek and its read is a matter of microseconds. A pause there lets the other worker in, unless the
# store holds a lock. It is only what a busy machine does now and then.
_PAUSE_SECONDS = 0.002
_MOST_PAUSES = 100


class _Reads(Dataset[tuple[Any, str]]):
    """Gives each item, or the error that reading it raised. Unpickles ``store`` itself if it is bytes."""

    def __init__(self, store: Any) -> None:
        self.store = store
        self.pauses = 0

    def __getitem__(self, position: int) -> tuple[Any, str]:
        try:
            if isinstance(self.store, bytes):
                self.store = pickle.loads(self.store)
            sys.setprofile(self._pause_after_seeks)
            return plain(self.store[position]), ""
        except Exception as error:
            return None, f"{type(error).__name__}: {error}"[:300]
        finally:
            sys.setprofile(None)

    def _pause_after_seeks(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_return" and function.__name__ in ("seek", "lseek") and self.pauses < _MOST_PAUSES:
            self.pauses += 1
            time.sleep(_PAUSE_SECONDS)


def read_forked(store: Any, positions: list[int]) -> Iterator[tuple[Any, str]]:
    """Two workers that inherit ``store`` as it is, and begin together."""
    barrier = multiprocessing.get_context("fork").Barrier(2)
    return _read(store, positions, "fork", num_workers=2, worker_init_fn=lambda _: barrier.wait())


def read_spawned(pickled_store: bytes, positions: list[int]) -> Iterator[tuple[Any, str]]:
    """One worker, since spawned workers share nothing with each other."""
    return _read(pickled_store, positions, "spawn", num_workers=1)


def _read(store: Any, positions: list[int], method: str, **workers: Any) -> Iterator[tuple[Any, str]]:
    loader = DataLoader(
        _Reads(store), _BATCH, sampler=positions, collate_fn=list, multiprocessing_context=method, **workers
    )
    # Read to the end before anything is judged, so that the workers have gone by then.
    return iter([result for batch in loader for result in batch])
