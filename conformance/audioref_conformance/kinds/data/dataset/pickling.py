"""Pickles a dataset as a DataLoader does for a worker that isn't forked.

An adapter may itself be the dataset's class. Pickle can't find that by its name, which the subject has taken.
"""

import io
import pickle
import pkgutil
from multiprocessing.reduction import ForkingPickler
from typing import Any


def pickled_copy(dataset: Any, adapter: Any) -> Any:
    class Pickler(ForkingPickler):
        def persistent_id(self, value: Any) -> str | None:
            return "adapter" if value is adapter else None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _: Any) -> Any:
            return adapter

    stream = io.BytesIO()
    Pickler(stream).dump(dataset)
    return Unpickler(io.BytesIO(stream.getvalue())).load()


def holds_a_lock(error: Exception) -> bool:
    """Whether pickling failed on a lock or shared memory, which pickles only while a worker really starts."""
    return "through inheritance" in str(error)


def can_be_sent(dataset: Any, adapter: Any) -> bool:
    """Whether it pickles for another process. If its class is the adapter, this arranges that."""
    if type(dataset) is adapter and adapter.__module__ != "__main__" and "<locals>" not in adapter.__qualname__:
        ForkingPickler.register(adapter, _reduced)
    try:
        ForkingPickler.dumps(dataset)
    except Exception as error:
        return holds_a_lock(error)
    return True


def _reduced(dataset: Any) -> Any:
    _, _, *state = dataset.__reduce_ex__(2)
    return _new_instance, (f"{type(dataset).__module__}:{type(dataset).__qualname__}",), *state


def _new_instance(name: str) -> Any:
    found = pkgutil.resolve_name(name)
    adapter: Any = found if isinstance(found, type) else found.adapter
    return adapter.__new__(adapter)
