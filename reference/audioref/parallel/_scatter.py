"""Splitting a batch over devices."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from audioref.parallel._devices import DeviceLike, check_devices, suits_cuda_primitives
from audioref.parallel._lists import Lists, check_lists, lists_to_split
from audioref.parallel._nested import children, find_tensors, map_leaves


def scatter(inputs: Any, devices: Iterable[DeviceLike], *, lists: Lists = None) -> list[Any]:
    """Split axis 0 of every tensor in ``inputs``, and put chunk i on ``devices[i]``.

    Args:
        inputs: A tensor (B, ...), or mappings, lists, tuples and dataclasses of them. Every chunk gets a copy of each
            0-d tensor, and shares whatever is not a tensor.
        devices: Where the chunks go.
        lists: Whether to ``"split"`` or ``"share"`` a list, tuple or array that has one entry for each row and holds
            no tensor. By default it is an error, unless it is short and holds no texts or paths: that is shared.

    Returns:
        One value shaped like ``inputs`` for each chunk. Sizes are those of ``torch.chunk``, so the last devices may
        get none: 5 rows over 4 devices make 3 chunks, of 2, 2 and 1. An empty batch, or no batch, makes one chunk.
    """
    checked = check_devices(devices)
    check_lists(lists)
    arguments = {"inputs": inputs}
    sizes = chunk_sizes(arguments, len(checked))
    return [chunk["inputs"] for chunk in split(arguments, sizes, checked[: len(sizes)], lists)]


def chunk_sizes(arguments: dict[str, Any], device_count: int) -> list[int]:
    """The rows in each chunk of the batch that all of ``arguments`` share."""
    rows_at: dict[str, int] = {}
    for name, value in arguments.items():
        _refuse_packed_sequences(value, name)
        rows_at.update((path, tensor.shape[0]) for path, tensor in find_tensors(value, name) if tensor.ndim)
    if len(set(rows_at.values())) > 1:
        found = ", ".join(f"{path} has {rows}" for path, rows in rows_at.items())
        raise ValueError(f"every tensor must have the same batch size on axis 0, but {found}")
    batch_size = next(iter(rows_at.values()), 0)
    if batch_size == 0:
        return [0]
    largest = -(-batch_size // device_count)
    return [min(largest, batch_size - start) for start in range(0, batch_size, largest)]


def split(
    arguments: dict[str, Any], sizes: list[int], devices: Sequence[torch.device], lists: Lists
) -> list[dict[str, Any]]:
    """``arguments`` in chunks of ``sizes`` rows, one on each device."""
    rows = [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]
    # By identity, so that attention(x, x, x) still gets one tensor three times.
    chunks = {id(entries): [entries[each] for each in rows] for entries in lists_to_split(arguments, sizes, lists)}
    tensors = {id(tensor): tensor for _, tensor in find_tensors(arguments, "")}
    chunks |= {key: _split_tensor(tensor, sizes, devices) for key, tensor in tensors.items()}
    return [_pick(arguments, chunks, position) for position in range(len(devices))]


def _pick(value: Any, chunks: dict[int, list[Any]], position: int) -> Any:
    return map_leaves(lambda leaf: chunks[id(leaf)][position], value, is_leaf=lambda each: id(each) in chunks)


def _split_tensor(tensor: torch.Tensor, sizes: Sequence[int], devices: Sequence[torch.device]) -> list[torch.Tensor]:
    # Chunks are copies even on the input's own device. Views would share one version counter, so an in-place
    # operation in one replica would break the backward pass of the others.
    if tensor.ndim == 0:
        return [tensor.to(device, copy=True) for device in devices]
    if len(devices) > 1 and suits_cuda_primitives(tensor, devices):
        # `devices` has one entry for each of `sizes`, and torch.chunk gives those sizes again for that count.
        chunks = torch.nn.parallel.scatter(tensor, devices)
        return [chunk.clone() if chunk.device == tensor.device else chunk for chunk in chunks]
    return [chunk.to(device, copy=True) for chunk, device in zip(tensor.split(list(sizes)), devices, strict=True)]


def _refuse_packed_sequences(value: Any, path: str) -> None:
    if isinstance(value, PackedSequence):
        raise TypeError(f"{path} is a PackedSequence, whose axis 0 is not the batch: pack inside the module instead")
    for key, item in (children(value) or {}).items():
        _refuse_packed_sequences(item, f"{path}[{key!r}]")
