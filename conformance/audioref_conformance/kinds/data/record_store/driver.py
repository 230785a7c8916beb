"""Items that tell their own position, stores that hold them, and the comparison of what comes back."""

import contextlib
import copy
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from audioref_conformance.kinds.data.record_store.traits import RecordStoreTrial
from audioref_conformance.kinds.toolkit import AdapterError, Violation, brief

_BANDS = 80


def make_item(form: str, position: int, frames: int) -> Any:
    """Random values, so that every bit matters and no compression hides a truncation."""
    generator = np.random.default_rng([position, frames])
    mel = generator.standard_normal((frames, _BANDS), dtype=np.float32)
    if form == "arrays":
        return mel
    if form == "bytes":
        return mel.tobytes()
    return {
        "item_name": f"récit_{position}",
        "mel": mel,
        "wav": generator.uniform(-1, 1, frames * 4).astype(np.float16),
        "f0": generator.uniform(60, 400, frames),
        "pitch": generator.integers(0, 256, frames),
        "len": frames,
        "sec": frames / 86.1,
    }


@dataclass(frozen=True)
class Written:
    """A store that the subject has written, in a folder of its own."""

    folder: Path
    items: list[Any]
    open: Callable[[], Any]

    def expect_item(self, position: int, actual: Any, circumstance: str = "") -> None:
        if not (difference := differ(actual, self.items[position], f"item {position}")):
            return
        other = next((i for i, item in enumerate(self.items) if not differ(actual, item, "")), None)
        finding = difference if other is None else f"asked for item {position}, got item {other}"
        raise Violation(f"{circumstance}{finding}")


@contextlib.contextmanager
def written(trial: RecordStoreTrial, frames: Sequence[int]) -> Iterator[Written]:
    """A store with one item for each entry of ``frames``, removed afterwards."""
    items = [make_item(trial.traits.items, position, count) for position, count in enumerate(frames)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        opener = trial.call(str(Path(folder, "train")), copy.deepcopy(items))
        if not callable(opener):
            raise AdapterError(f"the adapter returned {brief(opener)}, not a function that opens the store")
        yield Written(Path(folder), items, opener)


def plain(value: Any) -> Any:
    """A copy of ``value`` that holds arrays in place of tensors and memory maps."""
    if isinstance(value, Mapping):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().numpy()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    return np.array(value) if isinstance(value, np.ndarray) else value


def differ(actual: Any, expected: Any, place: str) -> str:
    """The first difference in words, or nothing. Tensors may stand for arrays, and a mapping may have more keys."""
    actual = plain(actual)
    if isinstance(expected, dict):
        if not isinstance(actual, dict):
            return f"{place} is {brief(actual)}, not a mapping"
        differences = (
            differ(actual[key], value, f"{place}[{key!r}]") if key in actual else f"{place} has no {key!r}"
            for key, value in expected.items()
        )
        return next(filter(None, differences), "")
    if isinstance(expected, np.ndarray):
        return _arrays_differ(actual, expected, place)
    actual = actual.item() if isinstance(actual, np.ndarray) and actual.ndim == 0 else actual
    same = not isinstance(actual, np.ndarray) and actual == expected
    return "" if same else f"{place} is {brief(actual)}, but {brief(expected)} was written"


def _arrays_differ(actual: Any, expected: np.ndarray, place: str) -> str:
    if not isinstance(actual, np.ndarray):
        return f"{place} is {brief(actual)}, not an array"
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{place} is {actual.dtype} {actual.shape}, but {expected.dtype} {expected.shape} was written"
    if len(wrong := np.argwhere(actual != expected)):
        at = tuple(wrong[0])
        return f"{place}{wrong[0].tolist()} is {actual[at]!s}, but {expected[at]!s} was written"
    return ""
