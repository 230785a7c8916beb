"""The dispatch mode, which sees every ATen operation: it applies CUDA's rules, counts, and places the results."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from audioref_conformance.engine.simulated import collectives, generators, rules
from audioref_conformance.engine.simulated.state import (
    HOST,
    UNPLACED,
    caller,
    machine,
    place_named,
    place_of,
    put,
    record_operation,
    record_wait,
    refuse,
    tensors_in,
    thread,
    use_device,
)

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_SHARE_STORAGE = {"set_", "_unsafe_view", "lift_fresh", "unsafe_split", "unsafe_split_with_sizes"}
_ALLOCATE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "resize_"}


@dataclass(frozen=True)
class _Operation:
    name: str
    arguments: list[str]
    written: list[str]
    is_view: bool
    is_composite: bool
    is_random: bool


@functools.cache
def _describe(func: Any) -> _Operation:
    name, arguments = func.overloadpacket.__name__, func._schema.arguments

    def has_kernel(key: torch._C.DispatchKey) -> bool:
        return torch._C._dispatch_has_kernel(func.name()) and func.has_kernel_for_dispatch_key(key)

    return _Operation(
        name,
        arguments=[argument.name for argument in arguments],
        written=[argument.name for argument in arguments if argument.alias_info and argument.alias_info.is_write],
        is_view=func.is_view or name in _SHARE_STORAGE or torch.Tag.inplace_view in func.tags,
        is_composite=has_kernel(_COMPOSITE) and not has_kernel(torch._C.DispatchKey.CPU),
        is_random=torch.Tag.nondeterministic_seeded in func.tags,
    )


class Operations(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first operation would spend seconds on importing the compiler.

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        operation, kwargs = _describe(func), kwargs or {}
        with torch._C.DisableTorchFunction():
            if operation.is_composite:  # Inference mode hands these over whole.
                with self:
                    return func._op_dk(_COMPOSITE, *args, **kwargs)
            if operation.is_view or not machine.device_count:
                return func(*args, **kwargs)
            return _run(func, operation, args, kwargs)


def _run(func: Any, operation: _Operation, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    given = dict(zip(operation.arguments, args, strict=False)) | kwargs
    tensors = tensors_in(given.values())
    places = [place_of(tensor) for tensor in tensors]
    place = _place_of_results(places)
    if kwargs.get("device") is not None and kwargs["device"].type == "cuda":
        place, kwargs = place_named(kwargs["device"]), kwargs | {"device": torch.device("cpu")}
    if func.namespace == "c10d":
        return collectives.run(func, args, kwargs, tensors)

    written = tensors_in(given.get(name) for name in operation.written)
    on_device = max([place, *places]) >= 0
    if on_device:
        _apply_rules(operation.name, given, tensors, written)
    try:
        if operation.is_random:
            with generators.drawing_at(place if given.get("generator") is None else HOST):
                result = func(*args, **kwargs)
        else:
            result = func(*args, **kwargs)
    except (RuntimeError, IndexError) as error:
        if on_device and rules.lacks_cpu_kernel(error):
            raise refuse(f"{func}: {str(error).partition('. ')[0]}") from None
        if on_device and rules.is_device_side_assert(operation.name, error):
            machine.failed_assert = f"{operation.name} at {caller()}: {error}"
            use_device()
        raise

    if operation.name.startswith("_foreach_") and not written:
        for tensor, source in zip(result, next(each for each in args if isinstance(each, list)), strict=True):
            put(tensor, place_of(source))
    elif place != HOST:
        for tensor in tensors_in([result, written]):
            if not any(tensor is each for each in tensors) or place_of(tensor) == UNPLACED:
                put(tensor, place)
    return result


def _place_of_results(places: list[int]) -> int:
    call = thread.call
    if call and (call.named or not places):
        return call.place
    if devices := [place for place in places if place >= 0]:
        return devices[0]
    return HOST if call or HOST in places else UNPLACED


def _apply_rules(name: str, given: rules.Given, tensors: list[torch.Tensor], written: list[torch.Tensor]) -> None:
    use_device()
    call = thread.call
    # Outside a call from Python, torch's own C++ is at work, and its moves between devices can't be seen.
    if call and call.strict and not call.named:
        if name.startswith(("_foreach_", "_fused_", "_amp_foreach_")):
            for row in zip(*(each for each in given.values() if isinstance(each, list) and each), strict=False):
                rules.check_places(name, given, tensors_in(row), written)
        else:
            rules.check_places(name, given, tensors, written)
    rules.check_kernel(name, given, tensors)
    if name not in _ALLOCATE:
        record_operation()
    if (call is None or call.waits) and rules.makes_host_wait(name, given):
        record_wait(".item()" if name == "_local_scalar_dense" else name)
