"""Tells a table's rows from the comments and totals between them. A line that could be either is refused."""

import os
import re

from audioref.datasets.tables.seconds import is_seconds
from audioref.datasets.tables.sheet import FILES, LABELS, RAVEN_FILE, RAVEN_PATH, Sheet, column_key

_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)|```")  # "#N/A" and "#DIV/0!" are a spreadsheet's errors
_TOTALS = ("total", "grand total")


def may_be_remark(first_cell: str) -> bool:
    return bool(_COMMENT.match(first_cell)) or first_cell.casefold() in _TOTALS


def without_remarks(sheet: Sheet, time: int, root: str) -> Sheet:
    """``time`` is the index of a column of seconds, and ``root`` the folder that file names start from."""
    firsts = sheet.columns[0]
    suspects = [row for row, cell in enumerate(firsts) if may_be_remark(cell)]
    if not suspects:
        return sheet
    lines = _Lines(sheet, time, root)
    remarks = {row for row in suspects if (lines.is_comment if _COMMENT.match(firsts[row]) else lines.is_total)(row)}
    return sheet.only([row for row in range(len(firsts)) if row not in remarks])


class _Lines:
    def __init__(self, sheet: Sheet, time: int, root: str) -> None:
        self._sheet, self._root = sheet, root
        self._firsts, self._first_name = sheet.columns[0], column_key(sheet.names[0])
        self._timed = [is_seconds(cell) for cell in sheet.columns[time]]
        self._last_timed = max((row for row, timed in enumerate(self._timed) if timed), default=-1)
        self._file_column = sheet.find(*FILES, RAVEN_PATH, RAVEN_FILE)
        self._files = sheet.cells(self._file_column) if self._file_column else None
        timed_firsts = (cell for cell, timed in zip(self._firsts, self._timed, strict=True) if timed)
        self._all_have_the_mark = all(re.match(r"#(\S|$)", cell) for cell in timed_firsts)

    def is_comment(self, row: int) -> bool:
        cell = self._firsts[row]
        is_spaced = bool(re.match(r"#+\s", cell))
        if self._first_name in FILES:
            return not self._exists(cell) and (is_spaced or not self._timed[row] or self._exists(cell.lstrip("#")))
        if self._first_name == "selection":  # Raven numbers its selections
            return True
        has_file = self._files is not None and self._exists(self._files[row])
        if not self._timed[row]:
            # With a file and no time it is a faulty row, for an error to name, unless the mark spoilt the time itself.
            return is_spaced or not has_file or is_seconds(cell.lstrip("#"))
        if is_spaced and self._file_column in FILES and not has_file:
            return True
        if self._all_have_the_mark or (cell == "#" and self._first_name in LABELS):
            return False
        raise self._doubt(row, "a comment")

    def is_total(self, row: int) -> bool:
        if any(character.isalpha() for column in self._sheet.columns[1:] for character in column[row]):
            return False
        if not self._timed[row] or self._first_name == "selection":
            return True
        if self._files is not None:
            return not self._exists(self._files[row]) if self._first_name in FILES else not self._files[row]
        if self._first_name in LABELS and row != self._last_timed:
            return False
        raise self._doubt(row, "a sum")

    def _exists(self, name: str) -> bool:
        return os.path.isfile(os.path.join(self._root, name.replace("\\", "/")))

    def _doubt(self, row: int, other_reading: str) -> ValueError:
        return ValueError(
            f"{self._sheet.place(row)}: {self._firsts[row]!r} could begin a row or {other_reading}; "
            f"delete the line if it is {other_reading}, and otherwise put another column first"
        )
