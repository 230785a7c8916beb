"""Reading a store."""

import gzip
import io
import operator
import os
import zlib
from collections.abc import Iterator
from typing import Any

from torch.utils.data import Dataset

from audioref.datasets.store.index import read_index
from audioref.datasets.store.unpickling import load_pickle

# An untrusted gzip item may expand to the larger of these. Real arrays seldom shrink tenfold; zeros do a thousandfold.
_ALWAYS_ALLOWED_BYTES = 2**28
_MOST_EXPANSION = 100


class IndexedDataset(Dataset[Any]):
    """The items of a store in NATSpeech's or GeneFace's format.

    No file stays open between reads, so the dataset is safe in threads and in forked and spawned workers. Each read
    gives a new object.

    Args:
        path: The store's path, without ``.data`` or ``.idx``.
        trusted: Unpickles anything, which lets the store's author run code. Otherwise only plain data and NumPy
            arrays and scalars are admitted, and a gzip item may expand to 256 MiB or a hundredfold, whichever is more.

    Raises:
        FileNotFoundError: A data file is missing.
        ValueError: The index is damaged, or a data file is truncated.
    """

    def __init__(self, path: str | os.PathLike[str], *, trusted: bool = False) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path must be a string or a path, got {path!r}")
        if not isinstance(trusted, bool):
            raise TypeError(f"trusted must be True or False, got {trusted!r}")
        self.path = os.path.abspath(path)
        self.trusted = trusted
        data_path = f"{self.path}.data"
        if not os.path.isfile(data_path):
            raise FileNotFoundError(f"there is no store at {self.path}: {data_path} is missing")
        # Stamped before the index is read, so that a rebuild in between shows at the first read.
        self._stamps = {data_path: _stamp(os.stat(data_path))}
        self._index = read_index(self.path, trusted)
        self._integer_keys = any(hasattr(key, "__index__") for key in self._index.positions)

    def __len__(self) -> int:
        return len(self._index.offsets) - 1

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """The item with this key. An integer is a position, unless the store's own keys are integers."""
        positions = self._index.positions
        is_integer = hasattr(key, "__index__")
        if not positions or (is_integer and not self._integer_keys):
            return self.read(key)
        key = operator.index(key) if is_integer else key
        if key not in positions:
            raise KeyError(f"store {self.path} has no key {key!r}")
        return self.read(positions[key])

    def keys(self) -> list[Any]:
        """The keys of a GeneFace store that has them, else an empty list."""
        return list(self._index.positions)

    def read(self, position: int) -> Any:
        """The item at ``position``, from 0 to ``len(self) − 1``, whatever keys the store has."""
        if not hasattr(position, "__index__"):
            raise TypeError(f"position must be an integer, got {position!r}")
        position = operator.index(position)
        if not 0 <= position < len(self):
            raise IndexError(f"store {self.path} has {len(self)} items, so no item {position}")
        path, start, length = self._index.locate(position)
        try:
            data = self._read_bytes(path, start, length)
            return load_pickle(self._decompress(data) if self._index.gzip else data, self.trusted)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"can't read item {position} of {path}: {error}") from error

    def _decompress(self, data: bytes) -> bytes:
        if self.trusted:
            return gzip.decompress(data)
        limit = max(_ALWAYS_ALLOWED_BYTES, _MOST_EXPANSION * len(data))
        expanded = io.BytesIO()
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            while block := stream.read(2**20):
                expanded.write(block)
                if expanded.tell() > limit:
                    raise ValueError(
                        f"its {len(data):,} bytes of gzip expand past the limit of {limit:,}. "
                        "If you trust its author, pass trusted=True"
                    )
        return expanded.getvalue()

    def _read_bytes(self, path: str, start: int, length: int) -> bytes:
        with open(path, "rb") as file:
            stamp = _stamp(os.fstat(file.fileno()))
            if self._stamps.get(path) != stamp:
                # A touched or copied file is fine. Old offsets into a rebuilt one are not.
                if not self._index.same_as(read_index(self.path, self.trusted)):
                    raise ValueError("the store has been rebuilt since it was opened")
                self._stamps[path] = stamp
            file.seek(start)
            return file.read(length)


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
