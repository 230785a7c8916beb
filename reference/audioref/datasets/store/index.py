"""Where a store's items lie, read from either format and checked against the files."""

import dataclasses
import glob
import io
import os
import pickle
from typing import Any

import numpy as np

from audioref.datasets.store.unpickling import load_pickle

_LENGTH_FIELD_BYTES = 32  # GeneFace's data file begins with the length of its index


@dataclasses.dataclass(frozen=True)
class StoreIndex:
    """Byte positions count through the chunks as if they were one file.

    Attributes:
        path: The store's path, without a suffix.
        offsets: (N + 1,) int64; item i takes bytes ``offsets[i]`` up to ``offsets[i + 1]``. An array, since forked
            workers would each end up with a copy of a list.
        chunk_begin: (chunks,) int64, the position at which each data file begins.
        gzip: Whether each item is compressed.
        positions: Item positions by key; empty if the store has no keys.
    """

    path: str
    offsets: np.ndarray
    chunk_begin: np.ndarray
    gzip: bool
    positions: dict[Any, int]

    def chunk_path(self, chunk: int) -> str:
        return f"{self.path}.{chunk}.data" if chunk else f"{self.path}.data"

    def locate(self, item: int) -> tuple[str, int, int]:
        """The item's file, its first byte there, and its length in bytes."""
        start, end = self.offsets[item : item + 2].tolist()
        chunk = int(self.chunk_begin.searchsorted(start, side="right")) - 1
        return self.chunk_path(chunk), start - int(self.chunk_begin[chunk]), end - start

    def same_as(self, other: "StoreIndex") -> bool:
        return (
            np.array_equal(self.offsets, other.offsets)
            and np.array_equal(self.chunk_begin, other.chunk_begin)
            and (self.gzip, self.positions) == (other.gzip, other.positions)
        )


def read_index(path: str, trusted: bool) -> StoreIndex:
    """The index of store ``path``. Every item that it lists lies within a file that exists."""
    separate = os.path.exists(f"{path}.idx")
    try:
        fields = _read_separate(path, trusted) if separate else _read_embedded(path, trusted)
        index = _parse(path, fields)
    except ValueError as error:
        source = (
            f"{path}.idx is not a store's index" if separate else f"{path}.idx is missing, and {path}.data has no index"
        )
        raise ValueError(f"{source}: {error}") from error
    _check_chunks(index)
    # The copied builder overwrites in place, so a killed build leaves new data beside the old index.
    if separate and (size := os.path.getsize(f"{path}.data")) != index.offsets[-1]:
        raise ValueError(f"{path}.data has {size} bytes, but {path}.idx describes {index.offsets[-1]}")
    return index


def _read_separate(path: str, trusted: bool) -> Any:
    """NATSpeech's index: an .npy header, then the pickle of an array that holds one dict."""
    with open(f"{path}.idx", "rb") as file:
        stream = io.BytesIO(file.read())
    major_version, _ = np.lib.format.read_magic(stream)
    header_length = int.from_bytes(stream.read(2 if major_version == 1 else 4), "little")
    if b"'|O'" not in stream.read(header_length):
        raise ValueError("it holds no pickled object")
    array = load_pickle(stream.read(), trusted)
    return array[()] if isinstance(array, np.ndarray) else None


def _read_embedded(path: str, trusted: bool) -> Any:
    with open(f"{path}.data", "rb") as file:
        size = os.fstat(file.fileno()).st_size
        start = file.read(_LENGTH_FIELD_BYTES)
        length = int.from_bytes(start, "little")
        if not 0 < length <= size - _LENGTH_FIELD_BYTES:
            cause = f"its first {_LENGTH_FIELD_BYTES} bytes are not a length that fits its {size} bytes"
            raise ValueError(f"{cause}. {_missing_index_advice(path)}" if start.startswith(pickle.PROTO) else cause)
        return load_pickle(file.read(length), trusted)


def _missing_index_advice(path: str) -> str:
    drafts = " or ".join(sorted(glob.glob(f"{glob.escape(path)}.idx.*.tmp")))
    left_behind = f". The build left its new index in {drafts}" if drafts else ""
    return (
        "It holds bare items, so the store was copied without its .idx, or its build was killed while finalising. "
        f"Restore the .idx, or build the store again{left_behind}"
    )


def _parse(path: str, fields: Any) -> StoreIndex:
    if not isinstance(fields, dict) or "offsets" not in fields:
        raise ValueError("it has no 'offsets'")
    meta, positions = (_dict(fields, name) for name in ("meta", "id2pos"))
    offsets = _rising("offsets", fields["offsets"])
    chunk_begin = _rising("chunk_begin", meta.get("chunk_begin", [0]))
    if chunk_begin[0] != 0:
        raise ValueError(f"'chunk_begin' must start at 0, got {chunk_begin[0]}")
    for key, position in positions.items():
        if not isinstance(position, int | np.integer) or not 0 <= position < len(offsets) - 1:
            raise ValueError(f"'id2pos' puts {key!r} at {position!r}, outside the {len(offsets) - 1} items")
    return StoreIndex(path, offsets, chunk_begin, bool(meta.get("gzip")), positions)


def _dict(fields: dict[str, Any], name: str) -> dict[Any, Any]:
    value = fields.get(name)
    if not isinstance(value, dict | None):
        raise ValueError(f"{name!r} must be a dict, got {type(value).__name__}")
    return value or {}


def _rising(name: str, values: Any) -> np.ndarray:
    values = values.tolist() if isinstance(values, np.ndarray) else values
    is_list = isinstance(values, list | tuple) and len(values) > 0
    if not (is_list and all(isinstance(value, int | np.integer) and 0 <= value < 2**63 for value in values)):
        raise ValueError(f"{name!r} must be a list of byte positions")
    array = np.array(values, dtype=np.int64)
    if len(falls := np.flatnonzero(np.diff(array) <= 0)):
        raise ValueError(f"{name!r} must rise, but entry {falls[0] + 1} is {array[falls[0] + 1]}")
    return array


def _check_chunks(index: StoreIndex) -> None:
    # Offsets rise, so each chunk holds a run of items.
    bounds = [*index.offsets[:-1].searchsorted(index.chunk_begin).tolist(), len(index.offsets) - 1]
    for chunk, begin in enumerate(index.chunk_begin):
        first, ends = bounds[chunk], index.offsets[bounds[chunk] + 1 : bounds[chunk + 1] + 1] - begin
        if len(ends) == 0:
            continue
        file = index.chunk_path(chunk)
        if not os.path.exists(file):
            raise FileNotFoundError(f"{file} is missing: it holds items {first} to {first + len(ends) - 1}")
        size = os.path.getsize(file)
        if ends[-1] > size:
            lost = int(ends.searchsorted(size, side="right"))
            raise ValueError(f"{file} is truncated: it has {size} bytes, but item {first + lost} ends at {ends[lost]}")
