"""Stand-ins for the tensor methods and functions that tell of a device, or that change it.

Each is called with the real function and then its arguments.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.engine.simulated import autocast
from audioref_conformance.engine.simulated.moves import move
from audioref_conformance.engine.simulated.state import (
    HOST,
    Call,
    device_at,
    inside,
    place_named,
    place_of,
    put,
    record_wait,
    refuse,
    tensors_in,
    thread,
)

Real = Callable[..., Any]
STAND_INS: dict[str, Callable[..., Any]] = {}


def _stands_in_for(*names: str) -> Callable[[Real], Real]:
    def register(function: Real) -> Real:
        STAND_INS.update(dict.fromkeys(names, function))
        return function

    return register


def _on_device(tensor: Tensor) -> bool:
    return place_of(tensor) >= 0


@_stands_in_for("device.__get__")
def _device(real: Real, tensor: Tensor) -> torch.device:
    return device_at(place_of(tensor)) if _on_device(tensor) else real(tensor)


@_stands_in_for("is_cuda.__get__")
def _is_cuda(real: Real, tensor: Tensor) -> bool:
    return _on_device(tensor)


@_stands_in_for("is_cpu.__get__")
def _is_cpu(real: Real, tensor: Tensor) -> bool:
    return real(tensor) and not _on_device(tensor)


@_stands_in_for("get_device")
def _get_device(real: Real, tensor: Tensor) -> int:
    return max(HOST, place_of(tensor))


@_stands_in_for("device")
def _make_device(real: Real, *args: Any, **kwargs: Any) -> torch.device:
    return real("cuda", *args) if args and isinstance(args[0], int) else real(*args, **kwargs)


@_stands_in_for("grad.__get__")
def _grad(real: Real, tensor: Tensor) -> Tensor | None:
    gradient = real(tensor)
    if gradient is not None:
        put(gradient, place_of(tensor))  # Autograd sees to this in C++, where no move shows.
    return gradient


@_stands_in_for("grad.__set__")
def _set_grad(real: Real, tensor: Tensor, gradient: Tensor | None) -> None:
    if isinstance(gradient, Tensor):
        theirs, own = device_at(place_of(gradient)), device_at(place_of(tensor))
        if theirs != own:
            raise RuntimeError(f"attempting to assign a gradient on {theirs} to a tensor on {own}")
    real(tensor, gradient)


@_stands_in_for("_parse_to")
def _parse_to(real: Real, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    if args and isinstance(args[0], Tensor) and _on_device(args[0]):
        return (device_at(place_of(args[0])), *real(*args, **kwargs)[1:])
    # A bare index means CUDA, which a build without it doesn't know.
    if args and isinstance(args[0], int):
        args = (torch.device("cuda", args[0]), *args[1:])
    if isinstance(kwargs.get("device"), int):
        kwargs["device"] = torch.device("cuda", kwargs["device"])
    return real(*args, **kwargs)


@_stands_in_for("to")
def _to(real: Real, tensor: Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
    if len(args) > 2 and isinstance(args[-1], bool) and isinstance(args[-2], bool):
        args, copy = args[:-1], args[-1]
    device, dtype, non_blocking, memory_format = _parse_to(torch._C._nn._parse_to, *args, **kwargs)
    if tensor.is_meta or (device is not None and device.type not in ("cpu", "cuda")):
        with inside(Call(HOST, named=True)):
            return real(tensor, *args, copy=copy, **kwargs)
    place = max(HOST, place_of(tensor)) if device is None else place_named(device)
    return move(tensor, place, non_blocking, copy, dtype=dtype, memory_format=memory_format)


@_stands_in_for("cuda")
def _cuda(real: Real, tensor: Tensor, device: Any = None, non_blocking: bool = False, **form: Any) -> Tensor:
    place = thread.device if device is None else place_named(device)
    if place == HOST:
        raise RuntimeError("Invalid device, must be cuda device")
    return move(tensor, place, non_blocking, **form)


@_stands_in_for("cpu")
def _cpu(real: Real, tensor: Tensor, **form: Any) -> Tensor:
    return move(tensor, HOST, **form)


@_stands_in_for("type_as")
def _type_as(real: Real, tensor: Tensor, other: Tensor) -> Tensor:
    return _to(Tensor.to, tensor, other)


@_stands_in_for("type")
def _type(real: Real, tensor: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return real(tensor).replace("torch.", "torch.cuda.") if _on_device(tensor) else real(tensor)
    if isinstance(dtype, torch.dtype):
        return _to(Tensor.to, tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    place = HOST
    if ".cuda." in name:
        place = place_of(tensor) if _on_device(tensor) else thread.device
    return move(tensor, place, non_blocking, dtype=real(torch.empty(0), name.replace(".cuda.", ".")).dtype)


@_stands_in_for("tensor", "as_tensor", "asarray")
def _from_data(real: Real, *args: Any, device: Any = None, **kwargs: Any) -> Tensor:
    data = args[0] if args else kwargs.get("data")
    source = max(HOST, place_of(data)) if isinstance(data, Tensor) else HOST
    place = source if device is None else place_named(device)
    pin, requires_grad = kwargs.pop("pin_memory", False), kwargs.pop("requires_grad", False)
    if isinstance(data, list | tuple):
        for _ in filter(_on_device, tensors_in(data)):
            record_wait("torch.tensor of tensors")
    with inside(Call(source, waits=False)):
        made = real(*args, device=device if place == HOST else "cpu", **kwargs)
    if isinstance(data, Tensor):
        put(made, source)  # torch.tensor copies where no mode sees it.
    if not made.is_meta:
        made = pinned(made) if pin else move(made, place)
    return made.requires_grad_() if requires_grad else made


@_stands_in_for("new_tensor")
def _new_tensor(real: Real, tensor: Tensor, data: Any, *, dtype: Any = None, device: Any = None, **rest: Any) -> Tensor:
    device = _device(Tensor.device.__get__, tensor) if device is None else device  # type: ignore[attr-defined]
    return _from_data(torch.tensor, data, dtype=dtype or tensor.dtype, device=device, **rest)


@_stands_in_for("new")
def _new(real: Real, tensor: Tensor, *args: Any, device: Any = None) -> Tensor:
    with inside(Call(HOST)):
        made = real(tensor, *args)
    if not any(isinstance(each, Tensor | torch.TypedStorage | torch.UntypedStorage) for each in args):
        put(made, place_of(tensor) if device is None else place_named(device))
    return made


@_stands_in_for("numpy")
def _numpy(real: Real, tensor: Tensor, *, force: bool = False) -> Any:
    if _on_device(tensor) and not force:
        raise TypeError(
            f"can't convert {device_at(place_of(tensor))} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
    return real(move(tensor, HOST) if _on_device(tensor) else tensor, force=force)


@_stands_in_for("tolist")
def _tolist(real: Real, tensor: Tensor) -> Any:
    if _on_device(tensor):
        record_wait(".tolist()")
    return real(tensor)


@_stands_in_for("__repr__")
def _repr(real: Real, tensor: Tensor, **kwargs: Any) -> str:
    if not _on_device(tensor):
        return real(tensor, **kwargs)
    record_wait("printing")
    return f"{real(tensor, **kwargs)[:-1]}, device='{device_at(place_of(tensor))}')"


@_stands_in_for("__dlpack__", "__cuda_array_interface__.__get__")
def _export(real: Real, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    if _on_device(tensor):
        raise refuse("another library's kernels on a tensor's memory")
    return real(tensor, *args, **kwargs)


def pinned(tensor: Tensor) -> Tensor:
    tensor.untyped_storage().simulated_pin = True  # type: ignore[attr-defined]
    return tensor


@_stands_in_for("is_pinned")
def _is_pinned(real: Real, tensor: Tensor, device: Any = None) -> bool:
    return hasattr(tensor.untyped_storage(), "simulated_pin")


@_stands_in_for("pin_memory")
def _pin_memory(real: Real, tensor: Tensor, device: Any = None) -> Tensor:
    if _on_device(tensor):
        raise RuntimeError(f"cannot pin '{_type(Tensor.type, tensor)}' only dense CPU tensors can be pinned")
    return tensor if _is_pinned(real, tensor) else pinned(move(tensor, HOST, copy=True))


@_stands_in_for("one_hot")
def _one_hot(real: Real, tensor: Tensor, num_classes: int = -1) -> Tensor:
    # The CPU reads the values to check them. CUDA reads them only to count the classes.
    if num_classes == -1 and _on_device(tensor):
        record_wait("one_hot without num_classes")
    with inside(Call(max(HOST, place_of(tensor)), waits=False)):
        return real(tensor, num_classes)


@_stands_in_for("scaled_dot_product_attention")
def _attend(real: Real, *args: Any, **kwargs: Any) -> Tensor:
    # Code that allows only CUDA's fused kernels would leave the CPU none.
    place, allowed = max(map(place_of, tensors_in([*args, *kwargs.values()]))), torch.backends.cuda.math_sdp_enabled()
    torch.backends.cuda.enable_math_sdp(allowed or place >= 0)
    try:
        with inside(Call(max(HOST, place))):
            return autocast.call_on_device(real, real.__name__, args, kwargs) if place >= 0 else real(*args, **kwargs)
    finally:
        torch.backends.cuda.enable_math_sdp(allowed)


@_stands_in_for("_pack_padded_sequence", "_pad_packed_sequence")
def _repack(real: Real, data: Tensor, lengths: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
    if _on_device(lengths):
        raise RuntimeError(f"'lengths' argument should be a 1D CPU int64 tensor, but got {_type(Tensor.type, lengths)}")
    with inside(Call(max(HOST, place_of(data)), strict=False)):
        data, sizes = real(data, lengths, *args)
    put(sizes, HOST)
    return data, sizes
