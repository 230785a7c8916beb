"""Stand-ins for the C++ that moves or sorts tensors by device: data-parallel primitives, checkpoints, optimisers."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.cuda.nccl
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import _disable_current_modes

from audioref_conformance.engine.simulated.moves import move
from audioref_conformance.engine.simulated.runtime import Patches
from audioref_conformance.engine.simulated.state import HOST, device_at, place_named, place_of, put, thread


def patches() -> Patches:
    primitives = (_broadcast, _broadcast_out, _broadcast_coalesced, _scatter, _scatter_out, _gather, _gather_out)
    yield torch._C, {primitive.__name__: primitive for primitive in primitives}
    yield torch.cuda.nccl, {"is_available": lambda tensors: False, "version": lambda: (2, 0, 0)}
    yield torch.nn.parallel._functions, {"_streams": None}
    group = torch._C._group_tensors_by_device_and_dtype
    yield torch._C, {"_group_tensors_by_device_and_dtype": functools.partial(_group_by_device, group)}
    registry = torch.serialization._package_registry
    yield torch.serialization, {"_package_registry": [(0, _location_of, _restore_location), *registry]}
    yield UntypedStorage, {"clone": lambda storage: _copy_storage(storage, place_of(storage))}
    yield UntypedStorage, {"cuda": _storage_to_cuda}


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [move(tensor, place_named(device), non_blocking=True) for device in devices]


def _broadcast_out(tensor: Tensor, out: Sequence[Tensor]) -> list[Tensor]:
    return [each.copy_(tensor, non_blocking=True) for each in out]


def _broadcast_coalesced(tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int) -> list[list[Tensor]]:
    if any(place_of(tensor) != devices[0] for tensor in tensors):
        raise RuntimeError(f"All tensors must be on devices[0]: {devices[0]}")
    return [list(tensors), *([move(each.detach(), place_named(device)) for each in tensors] for device in devices[1:])]


def _scatter(tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, _: Any) -> list[Tensor]:
    if sizes is not None and len(sizes) != len(devices):
        raise RuntimeError(f"Expected devices and chunk_sizes to be of same length, got {devices} and {sizes}")
    chunks = tensor.chunk(len(devices), dim) if sizes is None else tensor.split(list(sizes), dim)
    return [move(chunk, place_named(device), non_blocking=True) for chunk, device in zip(chunks, devices, strict=False)]


def _scatter_out(tensor: Tensor, out: Sequence[Tensor], dim: int, streams: Any) -> list[Tensor]:
    chunks = tensor.split([each.size(dim) for each in out], dim)
    return [each.copy_(chunk, non_blocking=True) for each, chunk in zip(out, chunks, strict=True)]


def _gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    if not all(tensor.is_cuda for tensor in tensors):
        raise RuntimeError("Expected all input tensors to be CUDA tensors")
    place = HOST if destination == -1 else place_named("cuda" if destination is None else destination)
    return torch.cat([move(tensor, place, dtype=tensors[0].dtype) for tensor in tensors], dim)


def _gather_out(tensors: Sequence[Tensor], out: Tensor, dim: int) -> Tensor:
    return out.copy_(_gather(tensors, dim, out.get_device()))


def _group_by_device(real: Callable[..., Any], lists: list[list[Any]], with_indices: bool = False) -> dict[Any, Any]:
    positions_at = defaultdict(list)
    for position, tensor in enumerate(lists[0]):
        positions_at[tensor.device].append(position)
    groups = {}
    for device, positions in positions_at.items():
        chosen = [[tensors[position] for position in positions] if tensors else [] for tensors in lists]
        for (_, dtype), (grouped, indices) in real(chosen, with_indices).items():
            groups[device, dtype] = (grouped, [positions[index] for index in indices])
    return groups


def _location_of(storage: UntypedStorage) -> str | None:
    return str(device_at(place_of(storage))) if place_of(storage) >= 0 else None


def _restore_location(storage: UntypedStorage, location: str) -> UntypedStorage | None:
    if not location.startswith("cuda"):
        return None
    put(storage, place_named(location))
    return storage


def _copy_storage(storage: UntypedStorage, place: int) -> UntypedStorage:
    with _disable_current_modes():
        copy = UntypedStorage(storage.nbytes(), device=storage.device).copy_(storage)
    put(copy, place)
    return copy


def _storage_to_cuda(storage: UntypedStorage, device: Any = None, non_blocking: bool = False) -> UntypedStorage:
    return _copy_storage(storage, thread.device if device is None else place_named(device))
