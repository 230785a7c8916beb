"""The contract of a record store."""

from typing import Any, Protocol

from audioref_conformance.kinds.record_store.items import written
from audioref_conformance.kinds.toolkit import Kind, Trait, Trial, require_attributes


class RecordStore(Protocol):
    """An opened store. The adapter writes ``items`` to files whose names begin with ``path``, or to a folder of that
    name, and returns a function without arguments that opens them again.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, position: int, /) -> Any:
        """The item that was written at ``position``. Tensors may stand for arrays, and a dict may have more keys."""


def _smoke(trial: Trial) -> None:
    with written(trial, [3, 2]) as store:
        opened = store.open()
        require_attributes(opened, "__len__", "__getitem__")
        opened[0]


KIND = Kind(
    name="record_store",
    summary="Keeps preprocessed items on disk, and reads them by position.",
    arguments=("path", "items"),
    returns="a function that opens the store that it wrote, giving an object with len() and [position]",
    smoke=_smoke,
    traits={
        "items": Trait(
            "records",
            "What it stores: dicts of arrays, strings and numbers; float32 arrays (frames, 80); or byte strings.",
            choices=("records", "arrays", "bytes"),
        )
    },
)
