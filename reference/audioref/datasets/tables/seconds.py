"""Columns of seconds, written with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from audioref.datasets.tables.sheet import Sheet, is_blank

_BLANKS = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none"}
_UNSIGNED = re.compile(r"[0-9]+\.?[0-9]*")
_PLAIN = re.compile(r"[+-]?(?:(?:\d+(?P<mark>[.,])?\d*|(?P<first>[.,])\d+)(?:e[+-]?\d+)?|inf|infinity)", re.I)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[.,'’ ])\d{3}(?:(?P=group)\d{3})*(?:(?P<mark>[.,])\d+)?")


def looks_like_seconds(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text))


def read_seconds(sheet: Sheet, names: Sequence[str], decimal: str | None) -> list[np.ndarray]:
    """The columns ``names`` as float64, NaN where blank.

    "1,250" may be 1.25 or 1250. Such a cell follows ``decimal``, or else the table's other numbers, or else the
    custom of its delimiter; where none of them settles it, it is an error.
    """
    cells_by_name = {name: sheet.cells(name) for name in names}
    # The common case, ten times faster: nothing but plain numbers, in a table whose custom is the point.
    if decimal != "," and sheet.delimiter != ";" and all(map(_are_plain, cells_by_name.values())):
        return [np.array(cells, np.float64) for cells in cells_by_name.values()]
    columns = []
    marks: set[str] = set()
    undecided = []
    for name, cells in cells_by_name.items():
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                readings = _readings(cell)
            except (TypeError, ValueError):
                raise ValueError(f"{sheet.place(row)}: {name} must be a number of seconds, got {cell!r}") from None
            if decimal and "" not in readings and decimal not in readings:
                raise ValueError(f"{sheet.place(row)}: {name} is {cell!r}, which doesn't fit decimal={decimal!r}")
            if len(readings) > 1:
                undecided.append((values, row, name, cell))
            else:
                ((mark, values[row]),) = readings.items()
                marks.add(mark)
        columns.append(values)
    marks.discard("")
    for values, row, name, cell in undecided:
        readings = _readings(cell)
        settled = decimal or (next(iter(marks)) if len(marks) == 1 else None)
        customary = "," if sheet.delimiter == ";" else "."
        if settled is None and (marks or customary not in cell):
            raise ValueError(
                f"{sheet.place(row)}: {name} {cell!r} could be {readings['.']:g} or {readings[',']:g} seconds; "
                "pass decimal='.' or decimal=','"
            )
        values[row] = readings[settled or customary]
    return columns


def _are_plain(cells: list[object]) -> bool:
    types = set(map(type, cells))
    return all(map(_UNSIGNED.fullmatch, cells)) if types == {str} else types <= {int, float}  # type: ignore[arg-type]


def _readings(cell: object) -> dict[str, float]:
    """The value of ``cell`` under each decimal mark that it fits, or under "" if the mark doesn't matter."""
    if not isinstance(cell, str):
        if isinstance(cell, bool):
            raise TypeError
        return {"": math.nan if is_blank(cell) else float(cell)}  # type: ignore[arg-type]
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip().removesuffix("s").rstrip()
    readings = {}
    if plain := _PLAIN.fullmatch(text):
        readings[plain["mark"] or plain["first"] or ""] = float(text.replace(",", "."))
    if (grouped := _GROUPED.fullmatch(text)) and grouped["group"] != grouped["mark"]:
        mark = grouped["mark"] or {".": ",", ",": "."}.get(grouped["group"], "")
        readings[mark] = float(text.replace(grouped["group"], "").replace(",", "."))
    if not readings and cell.strip().lower() not in _BLANKS:
        raise ValueError
    return readings or {"": math.nan}
