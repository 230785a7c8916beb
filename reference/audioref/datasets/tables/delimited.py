"""Delimited text as a sheet: finds the delimiter and the header, and drops what isn't a row."""

import csv
import io
import re
from collections.abc import Iterator

from audioref.datasets.tables.seconds import looks_like_seconds
from audioref.datasets.tables.sheet import FILE_COLUMNS, POSITION, RAVEN_BEGIN, RAVEN_END, Sheet, column_key

_DELIMITERS = "\t;,|"
_MOST_LINES_ABOVE_HEADER = 100
_TIME_KEYS = {column_key(name) for name in (POSITION, RAVEN_BEGIN, RAVEN_END)}
_KNOWN_KEYS = {*_TIME_KEYS, *FILE_COLUMNS, "label", "selection"}
# Audacity's labels have no header. They are given a Raven table's, since the columns mean the same.
_AUDACITY_NAMES = [RAVEN_BEGIN, RAVEN_END, "label"]
_HAS_LETTER = re.compile(r"[^\W\d]")
_QUOTED_CELL = re.compile(r'(?<![^\t\n]) *"(?:(?:[^"\t]|"")*|(?:[^"\n]|"")*)"(?![^\t\n])')


def sheet_from_text(text: str, source: str) -> Sheet:
    """The rows below the header, or those of an Audacity label file. Cells are stripped of spaces."""
    if not text.strip():
        raise ValueError(f"{source} is empty")
    delimiter, skipped, header = _find_header(text)
    names = header or _AUDACITY_NAMES
    time_column = next((i for i, name in enumerate(names) if column_key(name) in _TIME_KEYS), 0)
    columns: list[list[str]] = [[] for _ in names]
    lines = []
    for line, cells in _records(text, delimiter, skipped, source):
        is_frequency_line = header is None and cells[0] == "\\"
        # Tables that were joined end to end repeat their header.
        if is_frequency_line or cells[: len(names)] == header or _is_remark(cells, time_column):
            continue
        if header is None:
            cells[2:] = [delimiter.join(cells[2:]).strip(delimiter)]
        elif len(cells) > len(names):
            _check_extra_cells(cells, len(names), time_column, delimiter, f"{source}, line {line}")
        cells += [""] * (len(names) - len(cells))
        for column, cell in zip(columns, cells, strict=False):
            column.append(cell)
        lines.append(line)
    return Sheet(source, names, columns, lines=lines, delimiter=delimiter)


def _find_header(text: str) -> tuple[str, int, list[str] | None]:
    """The delimiter, the number of lines above the first row, and the column names (None for Audacity labels)."""
    lines = text.split("\n", _MOST_LINES_ABOVE_HEADER)[:_MOST_LINES_ABOVE_HEADER]
    splits = [(mark, number, _split(line, mark)) for number, line in enumerate(lines) for mark in _DELIMITERS]
    known = [len(_KNOWN_KEYS.intersection(map(column_key, cells))) for _, _, cells in splits]
    # Two known names make a header. One may be a title or a label, and counts only if nothing else fits.
    best = next((i for i, count in enumerate(known) if count > 1), None)
    if best is None:
        if labels := _find_audacity_labels(splits):
            return *labels, None
        best = max(range(len(splits)), key=lambda i: (known[i], sum(map(bool, splits[i][2]))))
    delimiter, number, names = splits[best]
    while names and not names[-1]:
        names.pop()
    return delimiter, number + 1, names


def _find_audacity_labels(splits: list[tuple[str, int, list[str]]]) -> tuple[str, int] | None:
    """The delimiter and first line of rows that begin with two numbers, if no names stand above those."""
    for delimiter, number, cells in splits:
        if len(cells) > 1 and all(map(looks_like_seconds, cells[:2])):
            above = [[*row, "", ""][:2] for mark, n, row in splits if mark == delimiter and n < number]
            # A first row with one bad time is still a row, so that the error names it.
            while above and (above[-1][0] == "\\" or (any(map(looks_like_seconds, above[-1])))):
                above.pop()
            return None if above and above[-1][1] else (delimiter, len(above))
    return None


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))]


def _records(text: str, delimiter: str, skipped: int, source: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each record that isn't blank."""
    # Raven and Audacity never quote, so a quotation mark that a spreadsheet can't have written is part of a label.
    is_literal = delimiter == "\t" and '"' in text and '"' in _QUOTED_CELL.sub("", text)
    stream = io.StringIO(text)
    for _ in range(skipped):
        stream.readline()
    quoting = csv.QUOTE_NONE if is_literal else csv.QUOTE_MINIMAL
    reader = csv.reader(stream, delimiter=delimiter, quoting=quoting, skipinitialspace=True)  # type: ignore[arg-type]
    row_in_cell = re.compile(rf"\n.*{re.escape(delimiter)} *[\d.,]+ *(?:{re.escape(delimiter)}|$)", re.MULTILINE)
    line = skipped + 1
    try:
        for cells in reader:
            next_line = skipped + reader.line_num + 1
            if next_line > line + 1 and any(map(row_in_cell.search, cells)):
                raise csv.Error("it takes in the rows below")
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield line, cells
            line = next_line
    except csv.Error as error:
        raise ValueError(f'{source}, line {line}: a quotation mark (") is not closed: {error}') from None


def _is_remark(cells: list[str], time_column: int) -> bool:
    """Whether the record is a comment, a spreadsheet's total, or the fence round a pasted table."""
    if cells[0].startswith(("#", "```")):  # a file's name may begin with "#" too
        return not (len(cells) > time_column and looks_like_seconds(cells[time_column]))
    return cells[0].casefold() in ("total", "grand total") and not any(_HAS_LETTER.search(cell) for cell in cells[1:])


def _check_extra_cells(cells: list[str], width: int, time_column: int, delimiter: str, place: str) -> None:
    """Empty cells beyond the header are harmless, unless an unquoted decimal comma has pushed them there."""
    whole, fraction = cells[time_column : time_column + 2]
    is_split_number = delimiter == "," and whole.isdigit() and fraction.isdigit()
    if is_split_number or any(cells[width:]):
        cause = f"if {whole},{fraction} is one number, quote it" if is_split_number else "quote cells that hold one"
        raise ValueError(f"{place} has {len(cells)} cells between {delimiter!r}, and the header {width}; {cause}")
