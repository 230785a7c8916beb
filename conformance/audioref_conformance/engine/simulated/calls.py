"""The function mode, which sees each call from Python into torch. Tensors are on CUDA above it, on the CPU below."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode

from audioref_conformance.engine.simulated import autocast, generators
from audioref_conformance.engine.simulated.methods import STAND_INS, pinned
from audioref_conformance.engine.simulated.state import HOST, Call, inside, machine, place_named, place_of, tensors_in

_OVERRIDE_CHECKS = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")
_ASK_ONLY = {"__get__", "__set__", "size", "dim", "numel", "stride", "is_floating_point", "is_complex", "device"}
_MOVE_THEIR_ARGUMENTS = {"ctc_loss"}


class Calls(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if not machine.device_count:
            return func(*args, **kwargs)
        # `with torch.device(...)` is a mode too, and may lie beneath this one.
        default = torch.utils._device.CURRENT_DEVICE
        if default and kwargs.get("device") is None and func in torch.utils._device._device_constructors():
            kwargs["device"] = default
        key = f"{func.__self__.__name__}.{name}" if name in ("__get__", "__set__") else name
        if key in STAND_INS:
            return STAND_INS[key](func, *args, **kwargs)
        if name in _ASK_ONLY:
            return func(*args, **kwargs)
        if body := _python_body(func):
            with self:
                return body(*args, **kwargs)
        return _call(func, name, args, kwargs)


def _call(func: Callable[..., Any], name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs.get("pin_memory"):
        return pinned(_call(func, name, args, kwargs | {"pin_memory": False}))
    named = kwargs.get("device") is not None
    if named:
        place = place_named(kwargs["device"])
        if place != HOST:
            kwargs["device"] = "cpu"
    else:
        place = max([HOST, *map(place_of, tensors_in([*args, *kwargs.values()]))])
    if kwargs.get("generator") is not None:
        generators.prepare(kwargs["generator"], place)
    is_script = isinstance(func, torch.ScriptMethod | torch.ScriptFunction)
    call = Call(place, named, strict=name not in _MOVE_THEIR_ARGUMENTS and not is_script)
    with inside(call):
        return func(*args, **kwargs) if place == HOST else autocast.call_on_device(func, name, args, kwargs)


def _python_body(func: Any) -> Callable[..., Any] | None:
    """For a part of torch that is written in Python, a copy that doesn't hand itself to the mode again.

    torch turns a mode off while it handles a call. Through the copy, the mode can stay on for the calls inside.
    """
    if not (isinstance(func, types.FunctionType) and "handle_torch_function" in func.__globals__):
        return None
    # A method that calls its C++ namesake through super() would come back here without end.
    names = func.__code__.co_names
    return _without_override_checks(func) if "handle_torch_function" in names and "super" not in names else None


@functools.cache
def _without_override_checks(func: types.FunctionType) -> Callable[..., Any]:
    names = func.__globals__ | dict.fromkeys(_OVERRIDE_CHECKS, lambda *_: False)
    body = types.FunctionType(func.__code__, names, func.__name__, func.__defaults__, func.__closure__)
    body.__kwdefaults__ = func.__kwdefaults__
    return body


@contextlib.contextmanager
def back_in_python() -> Iterator[None]:
    """For a hook that torch calls from inside an operation, where the mode is off."""
    is_on = any(isinstance(mode, Calls) for mode in torch.overrides._get_current_function_mode_stack())
    with contextlib.nullcontext() if is_on else Calls(), inside(None):
        yield
