"""Which trainer is calling a sampler, and what that one needs.

Trainers wrap, rebuild and drive a sampler without telling it, and through the calls that a hand-written loop uses too.
Only the call stack tells them apart, and only this file knows them by it.
"""

import gc
import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from audioref import _distributed

_ACCELERATE_LOADERS = "accelerate.data_loader"
# Functions that only pass a call on, in a trainer or in a user's subclass.
_GO_BETWEENS = ("set_epoch", "_set_sampler_epoch", "load_state_dict")
# Where torch's schedulers keep their number of steps.
_TOTALS = ("total_iters", "total_steps", "T_max")


class Driver(NamedTuple):
    """How the caller of a sampler differs from a hand-written loop.

    Attributes:
        cycles: It sets every epoch, and within one it starts a short loader again. Such a further pass must not take
            the next epoch's order and draws, or that epoch would repeat them.
        counts_once: It reads the number of batches once, for all epochs.
        loads_late: It hands a state over when reading begins, after the loop has chosen its epoch.
        instead_of_counting: It counts epochs from 0 in each process, whatever was loaded. This says what to do.
    """

    cycles: bool = False
    counts_once: bool = False
    loads_late: bool = False
    instead_of_counting: str | None = None


INSTEAD_OF_PREPARE = (
    "Leave the loader of build_dataloader out of accelerator.prepare() and pass it to register_for_checkpointing(), "
    "or resume with the prepared loader's set_epoch() and accelerator.skip_first_batches()"
)
_LIGHTNING = Driver(cycles=True, counts_once=True)
_FABRIC = Driver(instead_of_counting="Leave the loader out of fabric.setup_dataloaders(), and iterate it directly")
_DRIVERS = {
    "lightning.pytorch.": _LIGHTNING,
    "pytorch_lightning.": _LIGHTNING,
    "lightning.fabric.": _FABRIC,
    "lightning_fabric.": _FABRIC,
    "accelerate.": Driver(counts_once=True, instead_of_counting=INSTEAD_OF_PREPARE),
    "transformers.": Driver(counts_once=True),
    "torchdata.stateful_dataloader.": Driver(loads_late=True),
}


def driver() -> Driver:
    """The trainer that made the call now under way."""
    module = _calling_module()
    return next((found for package, found in _DRIVERS.items() if module.startswith(package)), Driver())


def is_accelerate_rebuilding(frame: FrameType) -> bool:
    """Whether ``frame`` is in ``prepare`` or ``skip_first_batches``, which make a plain loader of another's parts."""
    return frame.f_globals.get("__name__") == _ACCELERATE_LOADERS


def is_for_lightning_predict(batch_sampler: object) -> bool:
    return type(batch_sampler).__name__ == "_IndexBatchSamplerWrapper"


class PreparedLoader(NamedTuple):
    """A loader from ``accelerator.prepare``: the processes that it shards over, and the epoch that it is in."""

    processes: int
    epoch: int


def prepared_loader() -> PreparedLoader | None:
    """The prepared loader that is reading now, if one is."""
    if (loaders := sys.modules.get(_ACCELERATE_LOADERS)) is None:
        return None
    processes = None
    for frame in _callers():
        reader = frame.f_locals.get("self") if frame.f_globals is vars(loaders) else None
        if isinstance(reader, loaders.BatchSamplerShard | loaders.IterableDatasetShard):
            processes = reader.num_processes
        elif isinstance(reader, loaders.DataLoaderDispatcher):
            return PreparedLoader(reader.state.num_processes, reader.iteration)
        elif isinstance(reader, loaders.DataLoaderShard):
            return PreparedLoader(processes or 1, reader.iteration)
    return None if processes is None else PreparedLoader(processes, 0)


class ScheduleGuard:
    """Keeps a prepared scheduler that was sized by one rank's number of batches from running ahead.

    Such a scheduler steps once for each process, since Accelerate expects the length of a loader that is not yet
    sharded. One whose total shows that the user didn't allow for that is made to step once. Any other stops the run.

    Attributes:
        batches: The length that our loader gave, or 0. A sampler doesn't know what another's loader makes of its own.
    """

    def __init__(self) -> None:
        self.batches = 0
        self._prepared_before: set[int] | None = None
        self._passed = False

    def length_was_read(self) -> None:
        if self._prepared_before is None and not self._passed:
            self._prepared_before = set(map(id, _prepared_schedulers()))

    def reading_begins(self, size_name: str) -> None:
        if not self._passed and self._prepared_before is not None:
            for prepared in _prepared_schedulers():
                if id(prepared) not in self._prepared_before:
                    self._make_step_once(prepared, size_name)
        self._passed = True

    def _make_step_once(self, prepared: Any, size_name: str) -> None:
        processes = _distributed.world_size()
        total = next((getattr(prepared.scheduler, name) for name in _TOTALS if hasattr(prepared.scheduler, name)), 0)
        epochs, rest = divmod(total, self.batches) if self.batches else (0, 0)
        if rest or epochs % processes == 0:
            raise ValueError(
                "a scheduler went through accelerator.prepare() after this loader's length was read. That length is "
                f"one rank's, but a prepared scheduler steps {processes} times for each batch. Leave the scheduler "
                "out of prepare() and pass it to register_for_checkpointing(), or give "
                f"{size_name}=1 and let prepare() shard the loader"
            )
        prepared.split_batches = True  # Accelerate's word for a length that is already one process's.


def _prepared_schedulers() -> list[Any]:
    """Those that step once for each process."""
    accelerate = sys.modules.get("accelerate")
    if accelerate is None or _distributed.world_size() == 1 or not accelerate.state.is_initialized():
        return []
    # Accelerate keeps no list that can be reached from here, but every instance refers to its class.
    wrapper = accelerate.scheduler.AcceleratedScheduler
    schedulers = [found for found in gc.get_referrers(wrapper) if type(found) is wrapper]
    return [scheduler for scheduler in schedulers if scheduler.step_with_optimizer and not scheduler.split_batches]


def _calling_module() -> str:
    for frame in _callers():
        module = frame.f_globals.get("__name__") or ""
        if not module.startswith("audioref") and frame.f_code.co_name not in _GO_BETWEENS:
            return module
    return ""


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back
