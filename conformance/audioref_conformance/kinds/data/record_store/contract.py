"""The contract of a record store."""

from audioref_conformance.kinds.data.record_store.driver import written
from audioref_conformance.kinds.data.record_store.traits import RecordStoreTraits, RecordStoreTrial
from audioref_conformance.kinds.toolkit import Kind, require_attributes, template_beside


def _smoke(trial: RecordStoreTrial) -> None:
    with written(trial, [3, 2]) as store:
        opened = store.open()
        require_attributes(opened, "__len__", "__getitem__")
        opened[0]


KIND = Kind(
    name="record_store",
    summary="Keeps preprocessed items on disk, and reads them by position.",
    arguments=("path", "items"),
    returns=(
        "a function that opens the store that it wrote, in files whose names begin with `path` or in a folder of that "
        "name. That gives an object with len() and [position]; tensors may stand for arrays, and keys be added"
    ),
    smoke=_smoke,
    traits=RecordStoreTraits,
    template=template_beside(__file__),
)
