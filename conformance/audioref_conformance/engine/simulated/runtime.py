"""Stand-ins for ``torch.cuda`` and ``torch.accelerator``. Whatever has none here raises ``NotSimulated``."""

import collections
import uuid
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

from audioref_conformance.engine.simulated import streams
from audioref_conformance.engine.simulated.generators import CpuGenerator, default_generator, make_generator
from audioref_conformance.engine.simulated.state import machine, place_named, record_wait, refuse, thread

# An object, and the attributes to give it while devices are simulated.
Patches = Iterator[tuple[Any, dict[str, Any]]]

_MEMORY = 16 << 30
_TENSOR_TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")
_NEED_NO_DRIVER = {"_cuda_getCompiledVersion", "_cuda_getArchFlags", "_cuda_isInBadFork"}
_NEED_NO_DRIVER |= {"_cuda_get_cudnn_benchmark_limit", "_cuda_set_cudnn_benchmark_limit"}


def patches() -> Patches:
    driver = [name for name in dir(torch._C) if name.startswith(("_cuda_", "_accelerator_"))]
    driver.append("_cuda_getCurrentRawStream")  # Optimisers import it, if it seems that torch was built with CUDA.
    yield torch._C, {name: _refusal(f"torch._C.{name}") for name in driver if name not in _NEED_NO_DRIVER}
    yield torch._C, _driver_calls()
    yield torch.cuda, _cuda_module()
    yield torch.cuda, {f"{name}Tensor": _tensor_type(f"{name}Tensor") for name in _TENSOR_TYPES}
    yield torch.cuda.nvtx, dict.fromkeys(("range_push", "range_pop", "mark"), _nothing)
    yield torch, {"set_default_tensor_type": _set_default_tensor_type}
    yield torch.Tensor, {"record_stream": _nothing}
    yield torch.backends.cudnn, {"is_acceptable": lambda tensor: False}
    yield torch, {"Generator": _class_like(CpuGenerator, make_generator, CpuGenerator)}
    yield torch, {"Stream": _class_like(torch.Stream, streams.Stream, streams.Stream)}
    yield torch, {"Event": _class_like(torch.Event, streams.Event, streams.Event)}
    # Compiled code would be CUDA code, so what is handed to the compiler runs as it stands.
    yield torch, {"compile": lambda model=None, **options: (lambda model: model) if model is None else model}


def _driver_calls() -> dict[str, Any]:
    return {
        "_cuda_getDeviceCount": _device_count,
        "_cuda_getDevice": lambda: thread.device,
        "_cuda_setDevice": _exchange_device,
        "_cuda_synchronize": _synchronize,
        "_cuda_canDeviceAccessPeer": lambda device, peer: device != peer,
        "_cuda_set_sync_debug_mode": lambda mode: setattr(machine, "sync_debug_mode", mode),
        "_cuda_get_sync_debug_mode": lambda: machine.sync_debug_mode,
        "_cuda_emptyCache": _nothing,
        "_cuda_clearCublasWorkspaces": _nothing,
        "_cuda_setMemoryFraction": _nothing,
        "_cuda_cudaCachingAllocator_set_allocator_settings": _nothing,
        "_cuda_resetPeakHostMemoryStats": _nothing,
        "_accelerator_setAllocatorSettings": _nothing,
        "_accelerator_emptyCache": _nothing,
        "_accelerator_resetPeakStats": _nothing,
        "_accelerator_resetAccumulatedStats": _nothing,
        "_accelerator_isAllocatorInitialized": lambda: False,
        "_accelerator_getMemoryInfo": lambda device=None: (_MEMORY, _MEMORY),
        "_cuda_ipc_collect": _nothing,
        "_cuda_resetPeakMemoryStats": _nothing,
        "_cuda_resetAccumulatedMemoryStats": _nothing,
        "_get_accelerator": lambda *args: torch.device("cuda"),
        "_accelerator_getAccelerator": lambda: torch.device("cuda"),
        "_accelerator_deviceCount": _device_count,
        "_accelerator_getDeviceIndex": lambda: thread.device,
        "_accelerator_setDeviceIndex": _exchange_device,
        "_accelerator_exchangeDevice": _exchange_device,
        "_accelerator_maybeExchangeDevice": _exchange_device,
        "_accelerator_getStream": streams.current_stream,
        "_accelerator_setStream": streams.set_stream,
        "_accelerator_synchronizeDevice": _synchronize,
    }


def _cuda_module() -> dict[str, Any]:
    no_memory_in_use = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
    return {
        "_initialized": True,
        "_cached_device_count": machine.device_count,
        "_exchange_device": _exchange_device,
        "_maybe_exchange_device": _exchange_device,
        "device_count": _device_count,
        "get_device_properties": _properties,
        "default_generators": tuple(default_generator(index) for index in range(machine.device_count)),
        "Stream": _class_like(torch.cuda.Stream, streams.Stream, streams.Stream),
        "Event": _class_like(torch.cuda.Event, streams.Event, streams.Event),
        "CUDAGraph": _class_like(torch.cuda.CUDAGraph, _refusal("CUDA graphs"), torch.cuda.CUDAGraph),
        "current_stream": streams.current_stream,
        "default_stream": streams.default_stream,
        "set_stream": streams.set_stream,
        "is_current_stream_capturing": lambda: False,
        "cudart": _refusal("calls to the CUDA runtime"),
        "mem_get_info": lambda device=None: (_MEMORY, _MEMORY),
        "memory_summary": lambda device=None, abbreviated=False: "Simulated devices use no memory of their own.",
        "utilization": lambda device=None: 0,
        "memory_stats": lambda device=None: collections.defaultdict(int),
        **dict.fromkeys(no_memory_in_use, lambda device=None: 0),
    }


def _device_count() -> int:
    return machine.device_count


def _exchange_device(index: int) -> int:
    if index < 0:
        return -1
    previous, thread.device = thread.device, place_named(index)
    return previous


def _synchronize(device: int | None = None) -> None:
    record_wait("synchronize", reported=False)


def _properties(device: Any = None) -> SimpleNamespace:
    sizes = {"total_memory": _MEMORY, "multi_processor_count": 64, "warp_size": 32, "L2_cache_size": 40 << 20}
    return SimpleNamespace(name="simulated", major=8, minor=0, uuid=uuid.UUID(int=streams.index_of(device)), **sizes)


def _set_default_tensor_type(kind: Any) -> None:
    *package, name = (kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}").split(".")
    torch.set_default_dtype(getattr(torch, name).dtype)
    torch.set_default_device("cuda" if "cuda" in package else None)


def _nothing(*args: Any) -> None: ...


def _refusal(what: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> None:
        raise refuse(what)

    return call


def _class_like(real: type, make: Callable[..., Any], made: type) -> type:
    """A subclass of ``real``, as torch checks in places, that calls ``make`` and owns instances of ``made``."""
    behaviour = {
        "__call__": lambda cls, *args, **kwargs: make(*args, **kwargs),
        "__instancecheck__": lambda cls, value: isinstance(value, made | real),
    }
    return type("StandIn", (type(real),), behaviour)(real.__name__, (real,), {"__module__": real.__module__})


def _tensor_type(name: str) -> type:
    """The likes of ``torch.cuda.FloatTensor``, which older code calls and tests for."""
    on_cpu = getattr(torch, name)
    behaviour = {
        "__call__": lambda cls, *args, device=None: on_cpu(*args).cuda(device),
        "__instancecheck__": lambda cls, value: isinstance(value, on_cpu) and value.is_cuda,
    }
    attributes = {"__module__": "torch.cuda", "dtype": on_cpu.dtype, "is_cuda": True}
    return type("StandIn", (type,), behaviour)(name, (), attributes)
