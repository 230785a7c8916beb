"""Delimited text as a sheet: finds the delimiter and the header, and drops what isn't a row."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from audioref.datasets.tables.remarks import may_be_remark, without_remarks
from audioref.datasets.tables.seconds import is_seconds
from audioref.datasets.tables.sheet import BEGIN, END, FILES, POSITION, Sheet, column_key

_DELIMITERS = "\t;,|"
_MOST_LINES_ABOVE_HEADER = 100
_TIME_KEYS = [column_key(name) for name in (BEGIN, END, POSITION)]
_KNOWN_KEYS = {*_TIME_KEYS, *FILES, "label", "selection"}
_QUOTED_CELL = re.compile(r'(?<![^\t\n]) *"(?:(?:[^"\t]|"")*|(?:[^"\n]|"")*)"(?![^\t\n])')


class _Split(NamedTuple):
    """One of the first lines, counted from 0, as one delimiter would cut it."""

    line: int
    delimiter: str
    cells: list[str]


def sheet_from_text(text: str, source: str, audio_root: str) -> Sheet:
    """The rows below the header, or those of an Audacity label file. Cells are stripped of spaces."""
    if not text.strip():
        raise ValueError(f"{source} is empty")
    delimiter, skipped, header = _find_header(text)
    # Audacity's labels have no header. They are given a Raven table's, since the columns mean the same.
    names = header or [BEGIN, END, "label"]
    keys = [column_key(name) for name in names]
    time = next((keys.index(key) for key in _TIME_KEYS if key in keys), 0)
    columns: list[list[str]] = [[] for _ in names]
    lines = []
    for line, cells in _records(text, delimiter, skipped, source):
        cells += [""] * (len(names) - len(cells))
        # Tables that were joined end to end repeat their header. Audacity's lines of frequencies begin with "\".
        if cells[: len(names)] == header or (cells[0] == "\\" and time == 0):
            continue
        if header is None:
            cells[2:] = [delimiter.join(cells[2:]).strip(delimiter)]
        elif len(cells) > len(names) and (is_seconds(cells[time]) or not may_be_remark(cells[0])):
            _check_extra_cells(cells, len(names), time, delimiter, f"{source}, line {line}")
        for column, cell in zip(columns, cells, strict=False):
            column.append(cell)
        lines.append(line)
    return without_remarks(Sheet(source, names, columns, lines=lines, delimiter=delimiter), time, audio_root)


def _find_header(text: str) -> tuple[str, int, list[str] | None]:
    """The delimiter, the number of lines above the first row, and the column names (None for Audacity's labels)."""
    lines = text.split("\n", _MOST_LINES_ABOVE_HEADER)[:_MOST_LINES_ABOVE_HEADER]
    splits = [_Split(number, mark, _cells(line, mark)) for number, line in enumerate(lines) for mark in _DELIMITERS]
    timed = [split for split in splits if len(split.cells) > 1 and all(map(is_seconds, split.cells[:2]))]
    # A line that begins with two times is a row, whatever its label says.
    rows = {split.line for split in timed}
    candidates = [split for split in splits if split.line not in rows] or splits
    number, delimiter, names = header = max(candidates, key=_likeness_to_header)
    if timed and (number in rows or (_known_names(header) < 2 and POSITION not in map(column_key, names))):
        above = [split for split in splits if split.delimiter == timed[0].delimiter and split.line < timed[0].line]
        # A first row with one bad time is still a row, so that the error names it.
        while above and any(cell == "\\" or is_seconds(cell) for cell in above[-1].cells[:2]):
            above.pop()
        if not above or not any(above[-1].cells[1:2]):  # nothing names the second column
            return timed[0].delimiter, len(above), None
    while names and not names[-1]:
        names.pop()
    return delimiter, number + 1, names


def _likeness_to_header(split: _Split) -> tuple[bool, bool, int, int]:
    """The first line with two known names wins, if it isn't a comment. One name may be a title or a row's label."""
    if _known_names(split) > 1:
        return True, not split.cells[0].startswith("#"), 0, 0
    return False, not any(map(is_seconds, split.cells)), _known_names(split), sum(map(bool, split.cells))


def _known_names(split: _Split) -> int:
    return len(_KNOWN_KEYS.intersection(map(column_key, split.cells)))


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))]


def _records(text: str, delimiter: str, skipped: int, source: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each record that isn't blank."""
    # Raven and Audacity never quote, so a quotation mark that a spreadsheet can't have written is part of a label.
    is_literal = delimiter == "\t" and '"' in text and '"' in _QUOTED_CELL.sub("", text)
    stream = io.StringIO("".join(text.split("\n", skipped)[skipped:]))
    quoting = csv.QUOTE_NONE if is_literal else csv.QUOTE_MINIMAL
    reader = csv.reader(stream, delimiter=delimiter, quoting=quoting, skipinitialspace=True)  # type: ignore[arg-type]
    row_in_cell = re.compile(rf"\n.*{re.escape(delimiter)} *[\d.,]+ *(?:{re.escape(delimiter)}|$)", re.MULTILINE)
    line = skipped + 1
    try:
        for cells in reader:
            next_line = skipped + reader.line_num + 1
            if next_line > line + 1 and any(map(row_in_cell.search, cells)):
                raise ValueError(f'{source}, line {line}: a quotation mark (") is not closed, and takes in other rows')
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield line, cells
            line = next_line
    except csv.Error as error:
        cause = "is too long" if skipped + reader.line_num == line else 'has a quotation mark (") that is not closed'
        raise ValueError(f"{source}, line {line}: a cell {cause} ({error})") from None


def _check_extra_cells(cells: list[str], width: int, time: int, delimiter: str, place: str) -> None:
    """Empty cells beyond the header are harmless, unless an unquoted decimal comma has pushed them there."""
    whole, fraction = cells[time : time + 2]
    is_split_number = delimiter == "," and whole.isdigit() and fraction.isdigit()
    if is_split_number or any(cells[width:]):
        cause = f"if {whole},{fraction} is one number, quote it" if is_split_number else "quote cells that hold one"
        raise ValueError(f"{place} has {len(cells)} cells between {delimiter!r}, and the header {width}; {cause}")
