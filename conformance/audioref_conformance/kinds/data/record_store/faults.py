"""Broken stores, each with the requirements that must catch it."""

import functools
import itertools
import json
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from audioref_conformance.kinds.data.record_store.contract import KIND

Opener = Callable[[], Any]
Store = TypeVar("Store", bound=type["_Store"])


class _Store:
    """Sound: pickles end to end, with their offsets in a second file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.offsets = json.loads(Path(f"{path}.json").read_text())

    @classmethod
    def write(cls, path: str, items: list[Any]) -> Opener:
        blobs = [pickle.dumps(item) for item in items]
        Path(path).write_bytes(b"".join(blobs))
        Path(f"{path}.json").write_text(json.dumps([0, *itertools.accumulate(map(len, blobs))]))
        return functools.partial(cls, path)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, position: int) -> Any:
        start, end = self.offsets[position : position + 2]
        return pickle.loads(self.read(start, end - start))

    def read(self, start: int, length: int) -> bytes:
        return Path(self.path).read_bytes()[start : start + length]


@KIND.fault("round_trip")
def mels_saved_in_half_precision(path: str, items: list[Any]) -> Opener:
    """Rounds mels to float16 on disk."""
    return _Store.write(path, [item | {"mel": item["mel"].astype("f2").astype("f4")} for item in items])


@KIND.fault("round_trip")
def ordered_by_file_name(path: str, items: list[Any]) -> Opener:
    """Puts item 10 before item 2."""
    return _Store.write(path, [items[position] for position in sorted(range(len(items)), key=str)])


@KIND.fault("round_trip")
def last_item_never_flushed(path: str, items: list[Any]) -> Opener:
    """Loses the last item."""
    return _Store.write(path, items[:-1])


def _fault(*catches: str) -> Callable[[Store], Store]:
    """``KIND.fault`` for a store, whose ``write`` is the adapter. The class keeps its name, so that it pickles."""

    def declare(store: Store) -> Store:
        KIND.fault(*catches)(functools.update_wrapper(functools.partial(store.write), store, updated=()))
        return store

    return declare


@_fault("any_order")
class CacheAssumesSequentialReads(_Store):
    """Files its cached item under a counter, not under the position that was read."""

    next_position, last_item = 0, None

    def __getitem__(self, position: int) -> Any:
        if position != self.next_position - 1:
            self.last_item = super().__getitem__(position)
            self.next_position += 1
        return self.last_item


@_fault("any_order")
class ReusesOneDict(_Store):
    """Fills the same dict at every read."""

    def __getitem__(self, position: int) -> Any:
        item = vars(self).setdefault("item", {})
        item.update(super().__getitem__(position))
        return item


@_fault("worker_safe", "pickles")
class HandleOpenedBeforeFork(_Store):
    """Opens its file at the first read and keeps it, so forked workers share its offset."""

    buffering = -1

    @functools.cached_property
    def file(self) -> IO[bytes]:
        return open(self.path, "rb", self.buffering)

    def read(self, start: int, length: int) -> bytes:
        self.file.seek(start)
        return self.file.read(length)


@_fault("worker_safe", "pickles")
class UnbufferedHandleOpenedBeforeFork(HandleOpenedBeforeFork):
    """The same without a buffer, which leaves only the race between seek and read."""

    buffering = 0


@_fault("worker_safe")
class DescriptorInThePickle(_Store):
    """Safe under fork, but its descriptor's number means nothing in a spawned process."""

    @functools.cached_property
    def descriptor(self) -> int:
        return os.open(self.path, os.O_RDONLY)

    def read(self, start: int, length: int) -> bytes:
        return os.pread(self.descriptor, length, start)


@_fault("detects_truncation")
class SkipsUnreadableItems(_Store):
    """Counts only the items that its file still holds."""

    def __len__(self) -> int:
        return sum(end <= os.path.getsize(self.path) for end in self.offsets[1:])


@KIND.fault("detects_truncation", items="arrays")
def gives_what_is_left_of_an_array(path: str, items: list[np.ndarray]) -> Opener:
    """Slices past the end of its data, which NumPy allows."""
    np.concatenate(items).tofile(path)
    ends = np.cumsum([len(item) for item in items])[:-1]

    def open_store() -> list[np.ndarray]:
        values = np.fromfile(path, np.float32)
        return np.split(values[: len(values) // 80 * 80].reshape(-1, 80), ends)

    return open_store
