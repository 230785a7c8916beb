"""Columns of seconds, written with a decimal point or a decimal comma."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from audioref.datasets.tables.sheet import Sheet, is_blank

_BLANKS = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none"}
_PLAIN = re.compile(r"[0-9]+\.?[0-9]*")
# By decimal mark, a whole part whose thousands are set apart.
_THOUSANDS = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,'’ ])\d{3}(\1\d{3})*"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.'’ ])\d{3}(\1\d{3})*"),
}


def is_seconds(text: str) -> bool:
    return any(map(math.isfinite, _readings(text).values()))


def read_seconds(sheet: Sheet, names: Sequence[str], decimal: str | None) -> list[np.ndarray]:
    """The columns ``names`` as float64, NaN where blank.

    "1,250" may be 1.25 or 1250. Such a cell follows ``decimal``, or else the table's other numbers, or else the
    custom of its delimiter; where none of them settles it, it is an error.
    """
    columns = [sheet.cells(name) for name in names]
    customary = "," if sheet.delimiter == ";" else "."
    # The common case, ten times faster: nothing but plain numbers, in a table whose custom is the point.
    if "," not in (decimal, customary) and all(map(_are_plain, columns)):
        return [np.array(cells, np.float64) for cells in columns]
    marks = {mark for cells in columns for fit in map(_readings, cells) if len(fit) == 1 for mark in fit}

    def seconds(row: int, name: str, cell: object) -> float:
        readings = _readings(cell)
        if not readings:
            raise ValueError(f"{sheet.place(row)}: {name} must be a number of seconds, got {cell!r}")
        if decimal and decimal not in readings:
            raise ValueError(f"{sheet.place(row)}: {name} is {cell!r}, which doesn't fit decimal={decimal!r}")
        if decimal or len(set(readings.values())) == 1:
            return readings[decimal or min(readings)]
        if len(marks) == 1 or (not marks and customary in str(cell)):
            return readings[min(marks, default=customary)]
        raise ValueError(
            f"{sheet.place(row)}: {name} {cell!r} could be {readings['.']:g} or {readings[',']:g} seconds; "
            "pass decimal='.' or decimal=','"
        )

    named = zip(names, columns, strict=True)
    return [np.array([seconds(row, name, cell) for row, cell in enumerate(cells)], np.float64) for name, cells in named]


def _are_plain(cells: list[object]) -> bool:
    types = set(map(type, cells))
    return all(map(_PLAIN.fullmatch, cells)) if types == {str} else types <= {int, float}  # type: ignore[arg-type]


def _readings(cell: object) -> dict[str, float]:
    """The value of ``cell`` under each decimal mark that it fits."""
    if is_blank(cell) or str(cell).strip().lower() in _BLANKS:
        return dict.fromkeys(".,", math.nan)
    if not isinstance(cell, str):
        is_number = hasattr(cell, "__float__") and not isinstance(cell, bool)
        return dict.fromkeys(".,", float(cell)) if is_number else {}  # type: ignore[arg-type]
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip().removesuffix("s").rstrip()
    readings = {}
    for mark, thousands in _THOUSANDS.items():
        whole, _, fraction = text.partition(mark)
        if grouped := thousands.fullmatch(whole):
            whole = whole.replace(grouped[1], "")
        if not re.search("[.,_]", whole + fraction):
            with contextlib.suppress(ValueError):
                readings[mark] = float(f"{whole}.{fraction}" if mark in text else whole)
    return readings
