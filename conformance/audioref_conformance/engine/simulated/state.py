"""Where each tensor is, and what the devices have been asked to do."""

import contextlib
import os
import threading
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

# A place is a device's index, or one of these. C++ code sees only the CPU, so a tensor that it makes on its own, as in
# a backward pass, is unplaced: it joins the first device that writes to it, and until then counts as the host's.
HOST, UNPLACED = -1, -2

_MARK = "simulated_place"
_MACHINERY = (str(Path(__file__).parent), str(Path(torch.__file__).parent) + os.sep)


class NotSimulated(Exception):
    """Only a real GPU can do this. It says nothing against the code that asked."""


@dataclass
class Counts:
    """What a block asked of the devices, in all threads.

    Attributes:
        operations: Operations that give a GPU work, copies included. Views and bare allocations give it none.
        causes: How often the host waited for a device, by operation and line of the caller's code.
        locate: Gives that line, if not ``caller``.
    """

    operations: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    locate: Callable[[], str] | None = None

    @property
    def waits(self) -> int:
        return self.causes.total()


@dataclass
class Machine:
    """What all threads share. ``reset`` gives a machine that was just switched on."""

    device_count: int = 0
    sync_debug_mode: int = 0
    first_user: int | None = None  # The id of the process that started CUDA.
    failed_assert: str | None = None
    refusal: str | None = None
    counts: list[Counts] = field(default_factory=list)

    def reset(self, device_count: int) -> None:
        vars(self).update(vars(Machine(device_count)))


@dataclass(frozen=True)
class Call:
    """The torch function that Python is in.

    Attributes:
        place: That of its tensors, or the one that ``device=`` named.
        named: Whether ``device=`` named it, so that every result goes there.
        strict: Whether it refuses tensors from several places.
        waits: Whether the values that it reads here are read on a GPU too.
    """

    place: int
    named: bool = False
    strict: bool = True
    waits: bool = True


class _Thread(threading.local):
    device = 0
    call: Call | None = None


machine, thread = Machine(), _Thread()
_counting = threading.Lock()


def is_on() -> bool:
    """Whether this process's CUDA devices are simulated."""
    return machine.device_count > 0


@contextlib.contextmanager
def count(locate: Callable[[], str] | None = None) -> Iterator[Counts]:
    """Count the operations on simulated devices in a block, and the times that the host waits for them."""
    if not is_on():
        raise RuntimeError("there is nothing to count: no devices are simulated")
    counts, outer = Counts(locate=locate), machine.counts
    machine.counts = [*outer, counts]
    try:
        yield counts
    finally:
        machine.counts = outer


def take_refusal() -> str | None:
    """The first ``NotSimulated`` since this was last asked, even if some handler swallowed it."""
    refusal, machine.refusal = machine.refusal, None
    return refusal


def refuse(what: str) -> NotSimulated:
    error = NotSimulated(f"simulated devices can't run {what}")
    machine.refusal = machine.refusal or str(error)
    return error


@contextlib.contextmanager
def inside(call: Call | None) -> Iterator[None]:
    outer, thread.call = thread.call, call
    try:
        yield
    finally:
        thread.call = outer


def use_device() -> None:
    """Raise what CUDA raises when a process can no longer use it."""
    machine.first_user = machine.first_user or os.getpid()
    if machine.first_user != os.getpid():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess: start it with the 'spawn' method")
    if machine.failed_assert:
        raise RuntimeError(f"CUDA error: device-side assert triggered ({machine.failed_assert})")


def record_operation() -> None:
    with _counting:
        for counts in machine.counts:
            counts.operations += 1


def record_wait(what: str, reported: bool = True) -> None:
    """Count a wait. ``reported`` says whether CUDA tells ``set_sync_debug_mode`` of it."""
    use_device()
    with _counting:
        for counts in machine.counts:
            counts.causes[f"{what} at {(counts.locate or caller)()}"] += 1
    if reported and machine.sync_debug_mode == 2:
        raise RuntimeError("called a synchronizing CUDA operation")
    if reported and machine.sync_debug_mode == 1:
        warnings.warn_explicit("called a synchronizing CUDA operation", UserWarning, *_caller_line())


def _caller_line() -> tuple[str, int]:
    lines = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    return next((each for each in lines if not each[0].startswith(_MACHINERY)), ("torch", 0))


def caller() -> str:
    """The innermost line outside torch."""
    file, line = _caller_line()
    return f"{file.rpartition('-packages/')[2]}:{line}"


def place_named(device: Any) -> int:
    """The place of a ``device`` argument."""
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type != "cuda":
        return HOST
    index = thread.device if device.index is None else device.index
    if index >= machine.device_count:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return index


def device_at(place: int) -> torch.device:
    return torch.device("cuda", place) if place >= 0 else torch.device("cpu")


def place_of(value: torch.Tensor | torch.UntypedStorage) -> int:
    return getattr(_storage(value), _MARK, HOST)


def put(value: torch.Tensor | torch.UntypedStorage, place: int) -> None:
    """Mark a tensor, and so all its views, as being at ``place``."""
    storage = _storage(value)
    if storage is not None:
        setattr(storage, _MARK, place)
    elif place >= 0:
        raise refuse(f"tensors of layout {getattr(value, 'layout', None)}")


def _storage(value: torch.Tensor | torch.UntypedStorage) -> torch.UntypedStorage | None:
    if not isinstance(value, torch.Tensor):
        return value
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(value):
            value = torch._C._functorch.get_unwrapped(value)
        if value.is_sparse:
            value = value._values()
        return value.untyped_storage() if torch._C._has_storage(value) else None


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
    return found
