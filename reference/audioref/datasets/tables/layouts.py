"""From a sheet to clip rows: a file and a position in each row, or selections with a begin and an end."""

import os
import re
from typing import Any

import numpy as np

from audioref._arguments import check_choice
from audioref.datasets.moved_files import find_moved
from audioref.datasets.tables.delimited import sheet_from_text
from audioref.datasets.tables.seconds import read_seconds
from audioref.datasets.tables.sheet import (
    BEGIN,
    END,
    FILES,
    LABELS,
    POSITION,
    RAVEN_FILE,
    RAVEN_PATH,
    Sheet,
    is_blank,
    sheet_from_memory,
)
from audioref.datasets.tables.table import ClipTable
from audioref.datasets.tables.views import one_row_per_selection
from audioref.datasets.text_files import read_text

_OFFSET = "File Offset (s)"


def read_table(
    table: Any,
    *,
    audio_root: str = ".",
    recording: str | os.PathLike[str] | None = None,
    label_column: str | None = None,
    needs_labels: bool = False,
    needs_channels: bool = False,
    decimal: str | None = None,
    encoding: str | None = None,
) -> ClipTable:
    """The rows of an annotation table. No recording is opened.

    The arguments are those of ``ClipDataset``. With ``needs_labels``, a table without a label column is an error.
    With ``needs_channels``, Raven's channels are read.
    """
    check_choice("decimal", decimal, (None, ".", ","))
    if not isinstance(recording, str | os.PathLike | None):
        raise TypeError(f"recording must be a path, got {recording!r}")
    if isinstance(table, str | os.PathLike):
        sheet = sheet_from_text(read_text(os.fspath(table), encoding), os.fspath(table), audio_root)
    else:
        sheet = sheet_from_memory(table)

    is_raven = sheet.find("Selection", RAVEN_PATH, RAVEN_FILE) and not sheet.find(*FILES)
    # In a Raven table, "Pos" is one of the annotator's own columns.
    has_selections = bool(sheet.find(BEGIN, END) and (is_raven or not sheet.find(POSITION)))
    positions = _selection_centres(sheet, decimal) if has_selections else _positions(sheet, decimal)
    files = _files(sheet, audio_root, None if recording is None else os.fspath(recording), len(positions))
    if has_selections:
        _check_times_count_from_each_file(sheet, files)
    labels = _labels(sheet, label_column, needs_labels, len(positions))
    if has_selections and sheet.find("Selection"):
        rows = one_row_per_selection(sheet, files, positions.tolist(), labels, needs_labels, needs_channels)
        files, positions, labels = [files[row] for row in rows], positions[rows], [labels[row] for row in rows]
        sheet = sheet.only(rows)
    channels = _channels(sheet) if needs_channels and has_selections and sheet.find("Channel") else None
    ids = range(len(files)) if sheet.ids is None else sheet.ids
    return ClipTable(sheet.source, files, positions, labels, ids, sheet.lines, channels)


def _files(sheet: Sheet, root: str, recording: str | None, count: int) -> list[str]:
    """Each row's file, absolute or from ``root``, and "" where it is blank."""
    column = sheet.find(*FILES, RAVEN_PATH, RAVEN_FILE)
    if column is None and recording is None and (count or sheet.find(POSITION)):
        advice = "pass recording= to name the file that it annotates"
        if sheet.find(POSITION, "Selection"):
            raise sheet.missing("'fn' or 'filename'" if sheet.find(POSITION) else repr(RAVEN_FILE), f"; or {advice}")
        raise ValueError(f"{sheet.source} names no recording; {advice}")
    names = _names(sheet, column) if column else []
    if recording is not None:
        if len(distinct := set(names) - {""}) > 1:
            raise ValueError(f"{sheet.source} names {len(distinct)} files, so recording={recording!r} can't apply")
        return [recording] * count
    if column == RAVEN_PATH:
        own_names = _names(sheet, RAVEN_FILE) if sheet.find(RAVEN_FILE) else [""] * count
        names = find_moved(root, names, own_names, sheet.source)
    return names


def _check_times_count_from_each_file(sheet: Sheet, files: list[str]) -> None:
    if sheet.find(_OFFSET, *FILES):
        return
    first = next(filter(None, files), "")
    for row in (row for row, name in enumerate(files) if name not in ("", first)):
        raise ValueError(
            f"{sheet.place(row)} names a second file, but there is no column {_OFFSET!r}, so the times may count "
            f"from the start of the first. Export that column too; or, if they count from the start of each file, "
            f"copy {BEGIN!r} into it"
        )


def _names(sheet: Sheet, column: str) -> list[str]:
    cells = sheet.cells(column)
    names = {cell: "" if is_blank(cell) else str(cell).strip().replace("\\", "/") for cell in set(cells)}
    return [names[cell] for cell in cells]


def _positions(sheet: Sheet, decimal: str | None) -> np.ndarray:
    """The column ``pos``. Where the rows have a begin and an end too, it must agree with them."""
    (positions,) = read_seconds(sheet, [POSITION], decimal)
    if sheet.find(BEGIN) and sheet.find(END):
        begin, end, *offset = _selection_times(sheet, decimal)
        start = offset[0] if offset else begin
        # A millisecond allows for rounding.
        for row in np.flatnonzero((positions < start - 1e-3) | (positions > start + end - begin + 1e-3))[:1]:
            raise ValueError(
                f"{sheet.place(row)}: {POSITION} is {positions[row]:g}, outside the selection from {BEGIN!r} to "
                f"{END!r}; remove or rename the columns that don't give the clip's time"
            )
    return positions


def _selection_times(sheet: Sheet, decimal: str | None) -> list[np.ndarray]:
    return read_seconds(sheet, [BEGIN, END, _OFFSET] if sheet.find(_OFFSET) else [BEGIN, END], decimal)


def _selection_centres(sheet: Sheet, decimal: str | None) -> np.ndarray:
    begin, end, *offset = _selection_times(sheet, decimal)
    for row in np.flatnonzero(end < begin)[:1]:
        raise ValueError(f"{sheet.place(row)}: the selection ends at {end[row]:g} s, before it begins ({begin[row]:g})")
    # Where Raven shows several files in a row, only the offset counts from the start of the selection's own file.
    return offset[0] + (end - begin) / 2 if offset else (begin + end) / 2


def _channels(sheet: Sheet) -> list[int]:
    """Each row's channel as an index from 0. Raven counts from 1."""
    cells = sheet.cells("Channel")
    if set(map(str, cells)) == {"0"}:  # not Raven's count, but it can only mean the first
        return [0] * len(cells)
    channels = []
    for row, cell in enumerate(cells):
        number = re.fullmatch(r"0*([1-9]\d{0,3})([.,]0*)?", "1" if is_blank(cell) else str(cell))
        if number is None:
            raise ValueError(f"{sheet.place(row)}: Channel must count from 1, got {cell!r}; or pass channel=")
        channels.append(int(number[1]) - 1)
    return channels


def _labels(sheet: Sheet, label_column: str | None, needs_labels: bool, count: int) -> list[Any]:
    names = [name for name in LABELS if sheet.find(name)] if label_column is None else [label_column]
    if not names and needs_labels:
        raise sheet.missing("'label', 'annotation' or 'species'", "; name the labels' column with label_column=")
    filled = (name for name in names if not all(map(is_blank, sheet.cells(name))))
    name = next(filled, None)
    cells = [""] * count if name is None else sheet.cells(name)
    if name == "annotation" and next(filled, None):
        cells = _annotation_or_species(sheet, needs_labels)
    # A batch can't mix text with NaN or None, nor numbers with text: blanks take the type of the other labels.
    given = [cell for cell in cells if not is_blank(cell)]
    blank = np.nan if given and all(isinstance(cell, int | float) for cell in given) else ""
    return [blank if is_blank(cell) else cell for cell in cells]


def _annotation_or_species(sheet: Sheet, needs_labels: bool) -> list[Any]:
    """Species fills the gaps in Annotation, unless the two differ somewhere and so hold different things."""
    pairs = list(zip(sheet.cells("annotation"), sheet.cells("species"), strict=True))
    gaps = [row for row, (first, second) in enumerate(pairs) if is_blank(first) and not is_blank(second)]
    if gaps and needs_labels and any(a != b for a, b in pairs if not is_blank(a) and not is_blank(b)):
        raise ValueError(
            f"{sheet.place(gaps[0])} has a Species but no Annotation, and elsewhere the two differ; "
            "name the labels' column with label_column="
        )
    return [second if is_blank(first) else first for first, second in pairs]
