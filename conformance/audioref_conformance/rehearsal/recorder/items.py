"""Finds out which item a dataset's position stands for, without loading it.

Positions alone prove nothing: each rank may have a dataset of its own, and a dataset may shuffle itself.
"""

import operator
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, Subset

from audioref_conformance.rehearsal.recorder import source
from audioref_conformance.rehearsal.recorder.tensors import quick_digest

_MOST_ENTRIES = 300_000
_FILE_NAME = re.compile(r"\w\.[a-zA-Z]\w{1,3}['|]")
# Numbers by which a dataset may map a position to another item.
_PLACING = re.compile("rank|shard|epoch|offset|start|seed|part")


def length_of(dataset: Any) -> int | None:
    try:
        return len(dataset)
    except (TypeError, NotImplementedError, OverflowError):
        return None


def ignores_index(dataset: Any) -> bool:
    if isinstance(dataset, Subset):
        return ignores_index(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        return any(map(ignores_index, dataset.datasets))
    return source.ignores_index(type(dataset))  # type: ignore[arg-type]


def draws_with_replacement(sampler: Any, depth: int = 4) -> bool:
    """Trainers wrap the user's sampler, Lightning by way of a dataset."""
    attributes = getattr(sampler, "__dict__", {})
    inner = (value for name, value in attributes.items() if depth and name.endswith(("sampler", "dataset")))
    return attributes.get("replacement") is True or any(draws_with_replacement(each, depth - 1) for each in inner)


def keys_of(index: Any) -> tuple[tuple[int, ...], bool]:
    """What a sampler gave for one batch, as numbers, and whether they are positions in the dataset."""
    if isinstance(index, tuple):
        index = getattr(index, "indices", index)  # As audioref's loader gives them, with a seed.
    if isinstance(index, Tensor | np.ndarray):
        index = index.tolist()
    is_batch = hasattr(index, "__iter__") and not isinstance(index, str | tuple | Mapping | Iterator)
    keys = list(index) if is_batch else [index]
    try:
        return tuple(map(operator.index, keys)), True
    except TypeError:
        return tuple(_digest(_text(key)) for key in keys), False


def contents_of(dataset: Any) -> tuple[list[int] | None, bool, int]:
    """As ``entries``, ``name_files`` and ``fingerprint`` in the event ``Order``."""
    entries = _entries(dataset) or []
    digests, fingerprint = list(map(_digest, entries)), _digest(list(_features(dataset, 3)))
    name_files = bool(_FILE_NAME.search(repr(entries[:1])))
    return digests if digests and len(set(digests)) == len(digests) else None, name_files, fingerprint


def _entries(dataset: Any) -> list[Any] | None:
    length = length_of(dataset)
    if length is None or length > _MOST_ENTRIES:
        return None
    if isinstance(dataset, Subset):
        inner = _entries(dataset.dataset)
        return inner and [inner[int(position)] for position in dataset.indices]
    if isinstance(dataset, ConcatDataset):
        parts = [_entries(part) for part in dataset.datasets]
        return [entry for part in parts for entry in part or ()] if all(parts) else None
    columns: list[Sequence[Any]] = []
    for value in _attributes(dataset):
        if isinstance(value, list | tuple) and len(value) == length and _has_name(value[0]):
            columns.append([_text(entry) for entry in value])
        elif isinstance(value, Dataset) and length_of(value) == length and (inner := _entries(value)):
            columns.append(inner)
        elif _is_permutation(value, length):
            return None
    return list(zip(*columns, strict=True)) or None


def _attributes(dataset: Any) -> list[Any]:
    if isinstance(dataset, list | tuple):
        return [dataset]
    return [value for name, value in getattr(dataset, "__dict__", {}).items() if "cache" not in name]


def _is_permutation(value: Any, length: int) -> bool:
    if not isinstance(value, list | Tensor | np.ndarray) or length_of(value) != length:
        return False
    numbers = value if isinstance(value, list) else value.tolist() if value.ndim == 1 else []
    return all(type(each) is int for each in numbers) and len(set(numbers)) == length


def _has_name(entry: Any) -> bool:
    return any(isinstance(part, str) for part in _text(entry))


def _text(entry: Any, depth: int = 2) -> list[Any]:
    """The names and numbers in an entry."""
    if isinstance(entry, str | int | float | os.PathLike | np.generic):
        return [os.fspath(entry) if isinstance(entry, os.PathLike) else entry]
    if isinstance(getattr(entry, "id", None), str):
        return [entry.id]
    if isinstance(entry, Mapping) or (hasattr(entry, "__dict__") and not isinstance(entry, Tensor | tuple)):
        entry = list((entry if isinstance(entry, Mapping) else vars(entry)).values())
    parts = entry[:8] if isinstance(entry, list | tuple) and depth else ()
    return [each for part in parts for each in _text(part, depth - 1)]


def _features(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, Tensor):
        yield quick_digest(value)
    elif isinstance(value, np.ndarray):
        yield repr(value.flat[:: value.size // 64 | 1].tolist())
    elif isinstance(value, str | os.PathLike | range):
        yield str(value)
    elif isinstance(value, list | tuple):
        yield len(value)
        for part in value[:: len(value) // 64 | 1] if depth else ():
            yield from _text(part) or _features(part, depth - 1)
    elif hasattr(value, "iloc"):  # A pandas table.
        yield str(value.iloc[:: len(value) // 16 | 1])
    elif isinstance(getattr(value, "_fingerprint", None), str):  # A dataset of Hugging Face's.
        yield value._fingerprint
    elif depth and hasattr(value, "__getitem__") and hasattr(value, "__dict__"):
        for name, part in vars(value).items():
            if isinstance(part, int) and _PLACING.search(name):
                yield part
            elif "cache" not in name:
                yield from _features(part, depth - 1)


def _digest(value: Any) -> int:
    data = repr(value).encode(errors="backslashreplace")
    return zlib.crc32(data) << 31 ^ zlib.crc32(data[::-1])
