"""From a sheet to clip rows: a file and a position in each row, or selections with a begin and an end."""

import os
import warnings
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from audioref._arguments import check_choice
from audioref.datasets.tables.delimited import sheet_from_text
from audioref.datasets.tables.seconds import read_seconds
from audioref.datasets.tables.sheet import (
    FILE_COLUMNS,
    POSITION,
    RAVEN_BEGIN,
    RAVEN_END,
    Sheet,
    is_blank,
    sheet_from_memory,
)
from audioref.datasets.tables.table import ClipTable
from audioref.datasets.tables.text import read_text

_LABEL_COLUMNS = ("label", "annotation", "species")
_RAVEN_FILE, _RAVEN_PATH, _RAVEN_OFFSET = "Begin File", "Begin Path", "File Offset (s)"


def read_table(
    table: Any,
    *,
    recording: str | os.PathLike[str] | None = None,
    label_column: str | None = None,
    needs_labels: bool = False,
    decimal: str | None = None,
    encoding: str | None = None,
) -> ClipTable:
    """The rows of an annotation table. No recording is opened.

    The arguments are those of ``ClipDataset``. With ``needs_labels``, a table without a label column is an error.
    """
    check_choice("decimal", decimal, (None, ".", ","))
    if not isinstance(recording, str | os.PathLike | None):
        raise TypeError(f"recording must be a path, got {recording!r}")
    if isinstance(table, str | os.PathLike):
        sheet = sheet_from_text(read_text(os.fspath(table), encoding), os.fspath(table))
    else:
        sheet = sheet_from_memory(table)

    has_selections = not sheet.find(POSITION) and sheet.find(RAVEN_BEGIN, RAVEN_END)
    positions = _selection_centres(sheet, decimal) if has_selections else read_seconds(sheet, [POSITION], decimal)[0]
    files = _files(sheet, recording, len(positions))
    labels = _labels(sheet, label_column, needs_labels, len(positions))
    ids, lines = sheet.ids, sheet.lines
    if has_selections:
        _warn_of_missing_offsets(sheet, files)
        rows = _one_row_per_selection(sheet, files, positions, labels)
        files, positions, labels = [files[row] for row in rows], positions[rows], [labels[row] for row in rows]
        ids, lines = (None if column is None else [column[row] for row in rows] for column in (ids, lines))
    return ClipTable(sheet.source, files, positions, labels, range(len(files)) if ids is None else ids, lines)


def _selection_centres(sheet: Sheet, decimal: str | None) -> np.ndarray:
    names = [RAVEN_BEGIN, RAVEN_END, *([_RAVEN_OFFSET] if sheet.find(_RAVEN_OFFSET) else [])]
    begin, end, *offset = read_seconds(sheet, names, decimal)
    for row in np.flatnonzero(end < begin)[:1]:
        raise ValueError(f"{sheet.place(row)}: the selection ends at {end[row]:g} s, before it begins ({begin[row]:g})")
    # Where Raven shows several files in a row, only the offset counts from the start of the selection's own file.
    return offset[0] + (end - begin) / 2 if offset else (begin + end) / 2


def _warn_of_missing_offsets(sheet: Sheet, files: list[str]) -> None:
    if sheet.find(_RAVEN_FILE, _RAVEN_PATH) and not sheet.find(_RAVEN_OFFSET) and len(set(files)) > 1:
        warnings.warn(
            f"{sheet.source} names several files but has no column {_RAVEN_OFFSET!r}, so its times are taken to count "
            "from the start of each file. If Raven showed the files in a row they don't: export that column too",
            stacklevel=4,
        )


def _one_row_per_selection(sheet: Sheet, files: list[str], positions: np.ndarray, labels: list[Any]) -> list[int]:
    """Raven writes a row for each view. The first is kept, or the first with a label."""
    if not sheet.find("Selection"):
        return list(range(len(files)))
    kept: dict[object, int] = {}
    # The number alone won't do: each of several joined tables counts from 1.
    for row, key in enumerate(zip(sheet.cells("Selection"), files, positions.tolist(), strict=True)):
        if is_blank(labels[kept.setdefault(key, row)]) and not is_blank(labels[row]):
            kept[key] = row
    return list(kept.values())


def _files(sheet: Sheet, recording: str | os.PathLike[str] | None, count: int) -> list[str]:
    column = sheet.find(*FILE_COLUMNS, _RAVEN_FILE, _RAVEN_PATH)
    if column is None and recording is None and (count or sheet.find(POSITION)):
        wanted = "'fn' or 'filename'" if sheet.find(POSITION) else repr(_RAVEN_FILE)
        advice = "pass recording= to name the file that it annotates"
        if sheet.find(POSITION, "Selection"):
            raise sheet.missing(wanted, f"; or {advice}")
        raise ValueError(f"{sheet.source} names no recording; {advice}")
    cells = sheet.cells(column) if column else []
    names = {cell: _file_name(cell, is_foreign_path=column == _RAVEN_PATH) for cell in set(cells)}
    if recording is None:
        return [names[cell] for cell in cells]
    if len(distinct := set(names.values()) - {""}) > 1:
        raise ValueError(f"{sheet.source} names {len(distinct)} files, so recording={str(recording)!r} can't apply")
    return [os.fspath(recording)] * count


def _file_name(cell: object, is_foreign_path: bool) -> str:
    name = "" if is_blank(cell) else str(cell).strip().replace("\\", "/")
    # Raven's paths are those of the annotator's machine.
    return PureWindowsPath(name).name if is_foreign_path and not os.path.exists(name) else name


def _labels(sheet: Sheet, label_column: str | None, needs_labels: bool, count: int) -> list[Any]:
    column = label_column if label_column is not None else sheet.find(*_LABEL_COLUMNS)
    if column is None:
        if needs_labels:
            raise sheet.missing("'label', 'annotation' or 'species'", "; name the labels' column with label_column=")
        return [""] * count
    cells = sheet.cells(column)
    # A batch can't mix text with NaN or None, nor numbers with text: blanks take the type of the other labels.
    given = [cell for cell in cells if not is_blank(cell)]
    blank = np.nan if given and all(isinstance(cell, int | float) for cell in given) else ""
    return [blank if is_blank(cell) else cell for cell in cells]
