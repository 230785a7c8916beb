"""Named columns of raw cells, from a file or from memory."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

FILES, LABELS = ("fn", "filename"), ("label", "annotation", "species")
POSITION = "pos"
BEGIN, END = "Begin Time (s)", "End Time (s)"
RAVEN_FILE, RAVEN_PATH = "Begin File", "Begin Path"


def column_key(name: object) -> str:
    """A column's name without letter case, spaces and punctuation: "File name" is ``filename``."""
    return "".join(filter(str.isalnum, str(name).casefold()))


def is_blank(cell: object) -> bool:
    """Whether ``cell`` is empty, or one of the ways in which pandas says so."""
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, float):
        return math.isnan(cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


@dataclass
class Sheet:
    """A table before its layout is known.

    Attributes:
        source: What to call it in messages.
        columns: For each name, a sequence of cells or something with ``tolist`` or ``to_list``.
        ids: A DataFrame's index.
        lines: Each row's line in the file, from 1.
        delimiter: What separates the file's cells.
    """

    source: str
    names: Sequence[Any]
    columns: Sequence[Any]
    ids: Sequence[Any] | None = None
    lines: Sequence[int] | None = None
    delimiter: str | None = None

    def find(self, *names: str) -> str | None:
        """The first of ``names`` that is a column."""
        keys = set(map(column_key, self.names))
        return next((name for name in names if column_key(name) in keys), None)

    def cells(self, name: str) -> list[Any]:
        matches = [i for i, own in enumerate(self.names) if own == name] or [
            i for i, own in enumerate(self.names) if column_key(own) == column_key(name)
        ]
        if not matches:
            raise self.missing(repr(name))
        if len(matches) > 1:
            raise ValueError(f"{self.source} has {len(matches)} columns named {name!r}; remove or rename all but one")
        return _as_list(self.columns[matches[0]])

    def only(self, rows: Sequence[int]) -> "Sheet":
        def pick(column: Any) -> Any:
            return None if column is None else list(map(_as_list(column).__getitem__, rows))

        return replace(self, columns=list(map(pick, self.columns)), ids=pick(self.ids), lines=pick(self.lines))

    def missing(self, wanted: str, advice: str = "") -> ValueError:
        present = ", ".join(repr(name) for name in self.names if name != "")
        return ValueError(f"{self.source} has no column {wanted} (its columns: {present or 'none'}){advice}")

    def place(self, row: int) -> str:
        if self.lines is not None:
            return f"{self.source}, line {self.lines[row]}"
        return f"{self.source}, row {row if self.ids is None else self.ids[row]!r}"


def sheet_from_memory(table: Any) -> Sheet:
    """The columns of a dict, or of a DataFrame of any library."""
    if isinstance(table, Mapping):
        for name, column in table.items():
            if isinstance(column, str) or not isinstance(column, Iterable):
                raise TypeError(f"table[{name!r}] must be a column of values, got {column!r}")
        columns = [_as_list(column) for column in table.values()]
        if len(set(map(len, columns))) > 1:
            lengths = dict(zip(table, map(len, columns), strict=True))
            raise ValueError(f"table's columns must be equally long, got {lengths}")
        return Sheet("the table", list(table), columns)
    if not hasattr(table, "columns"):
        raise TypeError(f"table must be a path, a DataFrame or a dict of columns, got {type(table).__name__}")
    names = list(table.columns)
    ids = _as_list(table.index) if hasattr(table, "index") else None
    return Sheet("the DataFrame", names, [table[name] for name in names], ids)


def _as_list(column: Any) -> list[Any]:
    for method in ("tolist", "to_list"):
        if hasattr(column, method):
            return getattr(column, method)()
    return column if isinstance(column, list) else list(column)
