"""Raven writes a row for each view of a selection. This finds the rows that are one selection."""

import unicodedata
from collections import Counter
from itertools import combinations
from typing import Any

from audioref.datasets.tables.sheet import Sheet, is_blank

# For one selection: by view and then by label, the first row that has it.
_Labelled = dict[Any, dict[str, int]]


def one_row_per_selection(
    sheet: Sheet, files: list[str], positions: list[float], labels: list[Any], by_label: bool, by_channel: bool
) -> list[int]:
    """The rows to keep. Of a selection's rows that is the first, or else one with a label.

    ``by_label`` and ``by_channel`` say whether rows that differ in those give different items.
    """
    has_views = bool(sheet.find("View")) and not all(map(is_blank, sheet.cells("View")))
    views = sheet.cells("View") if has_views else list(range(len(files)))
    channels = sheet.cells("Channel") if sheet.find("Channel") else [None] * len(files)
    selections = list(zip(sheet.cells("Selection"), files, positions, map(str, channels), strict=True))
    texts = [unicodedata.normalize("NFC", str(label)) for label in labels]
    labelled: dict[object, _Labelled] = {}
    for row, selection in enumerate(selections):
        if not is_blank(labels[row]):
            labelled.setdefault(selection, {}).setdefault(views[row], {}).setdefault(texts[row], row)
    if has_views and by_label:
        for by_view in labelled.values():
            _check_views_agree(sheet, by_view)

    sightings: Counter[object] = Counter()
    kept: dict[object, int] = {}
    for row, selection in enumerate(selections):
        by_view = labelled.get(selection, {})
        source = row if views[row] in by_view else min((min(rows.values()) for rows in by_view.values()), default=row)
        label = texts[source] if by_label else ""
        # Each of several joined tables counts from 1, so a selection that comes again in one view is another's.
        # Without views, the rows of one selection are those that follow one another.
        sighting = selection, label, views[row] if has_views else None
        if has_views or not sightings[sighting] or selection != selections[row - 1]:
            sightings[sighting] += 1
        kept.setdefault((selection if by_channel else selection[:-1], label, sightings[sighting]), source)
    return list(kept.values())


def _check_views_agree(sheet: Sheet, by_view: _Labelled) -> None:
    """One view may have more labels than another, where joined tables were saved with different views."""
    for first, second in combinations(by_view.values(), 2):
        only_first, only_second = first.keys() - second.keys(), second.keys() - first.keys()
        if only_first and only_second:
            label = min(only_second)
            raise ValueError(
                f"{sheet.place(second[label])} labels a selection {label!r}, and another of its views "
                f"{min(only_first)!r}; give all its rows one label, or leave the others blank"
            )
