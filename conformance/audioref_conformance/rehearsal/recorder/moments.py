"""The moments of a run, which the recorder's modules listen to, and the little that they all need to know."""

import contextlib
import functools
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from audioref_conformance.rehearsal import events
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.settings import Orders

Listener = TypeVar("Listener", bound=Callable[..., Any])

_EARLY_UPDATES = 6
_thread = threading.local()


@dataclass
class Run:
    """How far this process has come.

    Attributes:
        attempts: The optimiser steps so far, with the ``skips`` of a ``GradScaler``.
        first_epochs: The updates after which the first few epochs began.
        next_batch: In a probe's copy of the process, what gives the batches in place of the loaders.
    """

    orders: Orders = None  # type: ignore[assignment]
    backwards: int = 0
    attempts: int = 0
    skips: int = 0
    epochs: int = 0
    first_epochs: tuple[int, ...] = ()
    next_batch: Callable[[], Any] | None = None

    @property
    def updates(self) -> int:
        return tell.update

    @property
    def loading(self) -> bool:
        """Whether this thread is inside a loader. A script may read ahead in a thread of its own."""
        return getattr(_thread, "loading", False)

    @loading.setter
    def loading(self, value: bool) -> None:
        _thread.loading = value


run = Run()


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """Outside all modes, so that nothing is recorded or counted, and a simulated tensor is a plain one on the CPU."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


@contextlib.contextmanager
def loading() -> Iterator[None]:
    outer, run.loading = run.loading, True
    try:
        yield
    finally:
        run.loading = outer


def in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def observe(function: Callable[..., Any], *args: Any) -> Any:
    """Call our own code, hidden. Its failure never reaches the script: it is told, and the result is None."""
    try:
        with hidden():
            return function(*args)
    except Exception as error:
        module, where = sys.modules[function.__module__], traceback.extract_tb(error.__traceback__)[-1]
        spoiled = tuple(name for name, value in vars(module).items() if vars(events).get(name) is value)
        cause = f"{error!r} in {function.__name__}, at {where.filename.rpartition('/')[2]}:{where.lineno}"
        tell(events.RecorderFailed(cause, spoiled))
        return None


class Moment:
    """Called, it calls its listeners."""

    def __init__(self) -> None:
        self._listeners: list[Callable[..., Any]] = []

    def listen(self, listener: Listener) -> Listener:
        self._listeners.append(functools.partial(observe, listener))
        return listener

    def listen_openly(self, listener: Listener) -> Listener:
        """For one that runs the script's own code, which must see its devices. It handles its own exceptions."""
        self._listeners.append(listener)
        return listener

    def __call__(self, *args: Any) -> None:
        for listener in self._listeners:
            listener(*args)


# (a pass of passes.py): the script asks for its next batch. (the pass, the batch): it gets it.
fetch_began, fetch_ended = Moment(), Moment()
# (): a pass over a loader begins.
pass_began = Moment()
# (a Call of hooks.py): a module is called, or has returned.
call_began, call_ended = Moment(), Moment()
# (the tensors that it starts from, the nodes of their graph, the parameters that get a gradient)
backward_began, backward_ended = Moment(), Moment()
# (the nodes of a graph): torch.autograd.grad is about to differentiate it.
differentiation_began = Moment()
# (the optimiser): its gradients are ready, or it has stepped.
step_began, step_ended = Moment(), Moment()
# (): the rank is about to stop.
run_ending = Moment()


def is_early() -> bool:
    """Whether the run is in its first few updates, in which more is looked at."""
    return not run.orders.resumed and run.updates < _EARLY_UPDATES and run.backwards < 50 * _EARLY_UPDATES
