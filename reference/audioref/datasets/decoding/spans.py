"""Stretches of a file, presented as a file of their own."""

import bisect
import io
import itertools
from typing import Any


class Spans(io.RawIOBase):
    """The bytes ``start`` to ``end`` of ``path`` for each of ``spans``, end to end."""

    def __init__(self, path: str, spans: list[tuple[int, int]]) -> None:
        self._path, self._spans = path, spans
        self._offsets = [0, *itertools.accumulate(end - start for start, end in spans)]
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._offsets[-1])[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        with open(self._path, "rb") as file:
            while filled < len(view) and self._position < self._offsets[-1]:
                number = bisect.bisect_right(self._offsets, self._position) - 1
                start, end = self._spans[number]
                byte = file.seek(start + self._position - self._offsets[number])
                count = file.readinto(view[filled : filled + end - byte])
                if not count:
                    break
                filled += count
                self._position += count
        return filled
