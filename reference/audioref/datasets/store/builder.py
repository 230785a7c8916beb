"""Writing a store."""

import os
import pickle
import secrets
import weakref
from pathlib import Path
from typing import IO, Any

import numpy as np

_PICKLE_PROTOCOL = 4  # fixed, so that the bytes don't depend on the Python that wrote them


class IndexedDatasetBuilder:
    """Writes ``<path>.data`` and ``<path>.idx`` in NATSpeech's format.

    Items go to a temporary file, and any previous store stays whole until ``finalize``. As a context manager the
    builder finalises on success and discards its work on an exception.

    Args:
        path: The store's path, without a suffix. Its folder must exist.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path must be a string or a path, got {path!r}")
        self.path = os.path.abspath(path)
        if not os.path.isdir(os.path.dirname(self.path)):
            raise FileNotFoundError(f"can't build store {self.path}: its folder does not exist")
        token = secrets.token_hex(4)
        self._data_draft = Path(f"{self.path}.data.{token}.tmp")
        self._index_draft = Path(f"{self.path}.idx.{token}.tmp")
        self._offsets = [0]
        # Unbuffered, or a forked child would write the buffer a second time when it exits.
        self._file = self._data_draft.open("xb", buffering=0)
        self._discard = weakref.finalize(self, _discard, os.getpid(), self._file, self._data_draft, self._index_draft)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def add_item(self, item: Any) -> None:
        """Appends ``item``. Anything but plain data and NumPy values needs ``trusted=True`` to be read back."""
        self._check_open()
        data = pickle.dumps(item, _PICKLE_PROTOCOL)
        self._file.seek(self._offsets[-1])  # over whatever a failed write left behind
        unwritten = memoryview(data)
        while unwritten:
            unwritten = unwritten[self._file.write(unwritten) :]
        self._offsets.append(self._offsets[-1] + len(data))

    def finalize(self) -> None:
        """Puts the new store in the place of the old."""
        self._check_open()
        self._file.truncate(self._offsets[-1])
        os.fsync(self._file.fileno())
        with self._index_draft.open("wb") as file:
            np.save(file, np.array({"offsets": self._offsets}))
            file.flush()
            os.fsync(file.fileno())
        self._file.close()
        # Two files can't be replaced at once. The old index goes first, so that it never lies beside the new data.
        Path(f"{self.path}.idx").unlink(missing_ok=True)
        os.replace(self._data_draft, f"{self.path}.data")
        os.replace(self._index_draft, f"{self.path}.idx")
        self._discard.detach()

    def __enter__(self) -> "IndexedDatasetBuilder":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None and not self._file.closed:
                self.finalize()
        finally:
            self._discard()

    def _check_open(self) -> None:
        if self._file.closed:
            raise ValueError(f"the builder of {self.path} is already finished")


def _discard(owner_pid: int, file: IO[bytes], *drafts: Path) -> None:
    file.close()
    if os.getpid() == owner_pid:  # a forked child must leave its parent's build alone
        for draft in drafts:
            draft.unlink(missing_ok=True)
