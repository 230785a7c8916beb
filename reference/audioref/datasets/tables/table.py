"""The rows of an annotation table, held in a few arrays."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class ClipRow(NamedTuple):
    """A file name, a position in that file in seconds, a label ("" if blank) and the row's id."""

    file: str
    position: float
    label: Any
    id: Any


class _Column:
    """Values in flat arrays. A forked worker that reads a list of objects copies it, page by page, as it goes."""

    def __init__(self, values: Sequence[Any]) -> None:
        types = set(map(type, values))
        self._text: bytes | None = None
        self._values: Any = values
        if types == {str}:
            codes: dict[str, int] = {}
            self._values = np.array([codes.setdefault(value, len(codes)) for value in values], np.int32)
            encoded = [value.encode(errors="surrogatepass") for value in codes]
            self._text = b"".join(encoded)
            self._offsets = np.cumsum([0, *map(len, encoded)])
        elif types in ({int}, {float}) and not isinstance(values, range):
            with contextlib.suppress(OverflowError):  # larger integers stay objects
                self._values = np.array(values, np.float64 if types == {float} else np.int64)

    def __getitem__(self, index: int) -> Any:
        value = self._values.item(index) if isinstance(self._values, np.ndarray) else self._values[index]
        if self._text is None:
            return value
        return self._text[self._offsets[value] : self._offsets[value + 1]].decode(errors="surrogatepass")


class ClipTable:
    """A sequence of ``ClipRow``, as ``read_table`` returns it."""

    def __init__(
        self,
        source: str,
        files: Sequence[str],
        positions: np.ndarray,
        labels: Sequence[Any],
        ids: Sequence[Any],
        lines: Sequence[int] | None,
        channels: Sequence[int] | None = None,
    ) -> None:
        self._source = source
        self._files, self._labels, self._ids = _Column(files), _Column(labels), _Column(ids)
        self._positions = positions
        self._lines = None if lines is None else np.array(lines, np.int64)
        self._channels = None if channels is None else np.array(channels, np.int16)
        self._incomplete = np.flatnonzero(~np.isfinite(positions) | np.array([not name for name in files], bool))

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: int) -> ClipRow:
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for the {len(self)} rows of {self._source}")
        return ClipRow(self._files[index], self._positions.item(index), self._labels[index], self._ids[index])

    def channel(self, index: int) -> int | None:
        """The channel that a row was marked in, as an index from 0, or None if the table marks none."""
        return None if self._channels is None else self._channels.item(index)

    def incomplete_rows(self) -> list[int]:
        """The indices of the rows without a file name or a finite position."""
        return self._incomplete.tolist()

    def describe(self, index: int) -> str:
        """Where a row is, for a message: "clips.csv, row 3 (line 5)"."""
        line = "" if self._lines is None else f" (line {self._lines[index]})"
        return f"{self._source}, row {self._ids[index]!r}{line}"
