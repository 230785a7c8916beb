"""The reference's store as a subject, and as the baseline of ``audioref diff``."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

from audioref import IndexedDataset, IndexedDatasetBuilder
from audioref_conformance.kinds.data.record_store.contract import KIND
from audioref_conformance.kinds.data.record_store.driver import plain, written
from audioref_conformance.kinds.data.record_store.traits import RecordStoreTrial


@KIND.reference()
def indexed_dataset(path: str, items: list[Any]) -> Callable[[], IndexedDataset]:
    with IndexedDatasetBuilder(path) as builder:
        for item in items:
            builder.add_item(item)
    return functools.partial(IndexedDataset, path)


@KIND.baseline(tolerance=0, given={"frames": st.lists(st.integers(1, 40), min_size=1, max_size=12)}, cost=4)
def _beside_the_reference(trial: RecordStoreTrial, frames: list[int]) -> tuple[dict[int, Any], dict[int, Any]]:
    with written(trial, frames) as store:
        stores = store.open(), indexed_dataset(str(store.folder / "reference"), store.items)()
        actual, expected = ({i: _as_numbers(plain(opened[i])) for i in range(len(opened))} for opened in stores)
        return actual, expected


def _as_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_numbers(part) for key, part in value.items()}
    value = value.encode() if isinstance(value, str) else value
    return np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
