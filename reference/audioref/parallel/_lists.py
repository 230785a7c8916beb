"""Lists and arrays that may hold one entry for each row of a batch, such as its texts or lengths."""

import os
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from audioref._arguments import check_choice
from audioref.parallel._nested import children, find_tensors

Lists = Literal["split", "share"] | None

# Settings such as `hops=[1, 2]` are short, and an epoch's last batch may be as small. That must not stop a run.
_FEWEST_NUMBERS_IN_DOUBT = 8


def check_lists(lists: object) -> None:
    check_choice("lists", lists, (None, "split", "share"))


def lists_to_split(arguments: dict[str, Any], sizes: list[int], lists: Lists) -> list[Any]:
    """Those in ``arguments`` that follow the rows into chunks of ``sizes``. Raises if that is in doubt."""
    if lists == "share" or len(sizes) == 1:
        return []
    found = [each for name, value in arguments.items() for each in _with_an_entry_a_row(value, name, sum(sizes))]
    if lists == "split":
        return [entries for _, entries in found]
    for path, entries in found:
        if len(entries) >= _FEWEST_NUMBERS_IN_DOUBT or all(isinstance(each, str | os.PathLike) for each in entries):
            raise ValueError(
                f"{path} has one entry for each of the {len(entries)} rows, but is no tensor. Pass lists='split' to "
                "give each replica the entries of its own rows, or lists='share' to give it all of them"
            )
    return []


def _with_an_entry_a_row(value: Any, path: str, rows: int) -> Iterator[tuple[str, Any]]:
    is_list = type(value) in (list, tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
    if is_list and len(value) == rows and not any(find_tensors(value, path)):
        yield path, value
    else:
        for key, item in (children(value) or {}).items():
            yield from _with_an_entry_a_row(item, f"{path}[{key!r}]", rows)
