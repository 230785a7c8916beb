"""What keeps Lightning and Accelerate from sharding a sampler's share a second time."""

import inspect
import sys
from typing import Any, SupportsIndex

from torch.utils.data import DistributedSampler

_ACCELERATE_LOADERS = "accelerate.data_loader"


class DistributedIfSharded:
    """Passes for a ``DistributedSampler`` where there are several ranks, and only there.

    Lightning shards every sampler that isn't one. A real subclass would be left alone even if it was made for one
    rank, as it is before Lightning has started its processes, and then every rank would read the same items.
    """

    num_replicas: int

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return DistributedSampler if self.num_replicas > 1 else type(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # Pickle's usual way to make an empty object refuses one whose ``__class__`` isn't its type.
        return _empty, *super().__reduce_ex__(2)[1:]


def _empty(cls: type) -> Any:
    return object.__new__(cls)


def accelerate_processes() -> int | None:
    """Over how many processes Accelerate spreads what the caller gives it, or None if it isn't asking.

    ``Accelerator.prepare`` wraps a sampler without telling it, so only the call stack shows this.
    """
    if _ACCELERATE_LOADERS not in sys.modules:
        return None
    loaders = sys.modules[_ACCELERATE_LOADERS]
    processes = None
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals is vars(loaders):
            reader = frame.f_locals.get("self")
            if isinstance(reader, loaders.BatchSamplerShard | loaders.IterableDatasetShard):
                return reader.num_processes
            if isinstance(reader, loaders.DataLoaderDispatcher):
                return reader.state.num_processes
            processes = 1
        frame = frame.f_back
    return processes
