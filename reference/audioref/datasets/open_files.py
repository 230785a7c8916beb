"""The recordings that this process keeps open between reads."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from audioref.datasets.audio_file import AudioFile

# A quarter of the smallest common limit on open files, macOS's 256.
MAX_OPEN_FILES = 64


class OpenFiles:
    """The most recently used recordings. Safe under threads, ``fork`` and pickling."""

    def __init__(self) -> None:
        self._idle: dict[str, tuple[tuple[int, ...], AudioFile]] = {}

    @contextmanager
    def borrow(self, path: str) -> Iterator[AudioFile]:
        """The open file at ``path``, which no other thread gets meanwhile. It is closed if the block raises."""
        status = os.stat(path)
        # A handle from before a fork shares its offset with the other workers, and one to a replaced file is stale.
        identity = (os.getpid(), status.st_ino, status.st_size, status.st_mtime_ns)
        kept_identity, file = self._idle.pop(path, (None, None))
        if file is None or kept_identity != identity:
            file = AudioFile(path)
        try:
            yield file
        except BaseException:
            file.close()
            raise
        self._idle[path] = (identity, file)
        if len(self._idle) > MAX_OPEN_FILES:
            for oldest in list(self._idle)[:-MAX_OPEN_FILES]:
                self._idle.pop(oldest, None)  # a file closes with its last reference

    def __reduce__(self) -> tuple[Any, ...]:
        return shared_open_files, ()


_shared: "weakref.WeakValueDictionary[str, OpenFiles]" = weakref.WeakValueDictionary()


def shared_open_files() -> OpenFiles:
    """One set for all datasets, so that a thousand of them keep to the bound. It closes with the last of them."""
    return _shared.setdefault("files", OpenFiles())
