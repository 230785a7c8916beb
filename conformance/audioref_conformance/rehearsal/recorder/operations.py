"""A dispatch mode, which shows chosen ATen operations to listeners. It lies above that of the simulated devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _push_mode

from audioref_conformance.rehearsal.recorder.moments import Listener, observe

Chooser = Callable[[Any], bool]

_listeners: list[tuple[Chooser, bool, Callable[..., None]]] = []


def on_operation(chooser: Chooser, before: bool = False) -> Callable[[Listener], Listener]:
    """Decorates ``listener(operation, args, kwargs, result)``, for the operations that ``chooser`` picks.

    With ``before``, it is called before the operation, and its ``result`` is None.
    """

    def register(listener: Listener) -> Listener:
        _listeners.append((chooser, before, listener))
        _listeners_of.cache_clear()
        return listener

    return register


def stand_in_for_collectives(function: Callable[..., Any]) -> None:
    """From now on, ``function(operation, args)`` is called in place of each collective."""
    _mode.collective = function


def name_of(operation: Any) -> str:
    return operation.overloadpacket.__name__


@functools.cache
def _listeners_of(operation: Any) -> tuple[list[Callable[..., None]], ...]:
    chosen = [(before, listener) for chooser, before, listener in _listeners if chooser(operation)]
    return tuple([listener for before, listener in chosen if before is when] for when in (True, False))


class _Watching(TorchDispatchMode):
    collective: Callable[..., Any] | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first operation would spend seconds on importing the compiler.

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        before, after = _listeners_of(func)
        for listener in before:
            observe(listener, func, args, kwargs, None)
        with torch._C.DisableTorchFunction():
            is_replaced = self.collective and func.namespace == "c10d"
            result = self.collective(func, args) if self.collective and is_replaced else func(*args, **kwargs)
        for listener in after:
            observe(listener, func, args, kwargs, result)
        return result


_mode = _Watching()
_push_mode(_mode)
