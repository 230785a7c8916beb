"""Padding of sequences along their first axis."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from audioref._arguments import check_int
from audioref.collation._one_pass import pad_in_one_pass
from audioref.collation._tensors import as_tensor


def collate_1d(
    values: Iterable[Any],
    pad_idx: float = 0,
    left_pad: bool = False,
    shift_right: bool = False,
    max_len: int | None = None,
    shift_id: float = 1,
) -> Tensor:
    """Pad sequences of shape (T,) into one tensor (B, longest T) of the same dtype, in the order given.

    Args:
        values: Tensors or arrays of one dtype.
        pad_idx: The value of the padding.
        left_pad: Pad before each sequence, not after it.
        shift_right: Delay each sequence by one step within its own length, so that its last value is lost.
        max_len: Pad to this length. A longer sequence is an error.
        shift_id: The value that ``shift_right`` puts first.
    """
    rows = _checked_rows(values, ndim=1)
    if shift_right:
        rows = _shifted(rows, _check_fill("shift_id", shift_id, rows[0].dtype))
    return _padded(rows, _check_fill("pad_idx", pad_idx, rows[0].dtype), _padded_length(rows, max_len), left_pad)


def collate_2d(
    values: Iterable[Any],
    pad_idx: float = 0,
    left_pad: bool = False,
    shift_right: bool = False,
    max_len: int | None = None,
) -> Tensor:
    """Pad sequences of shape (T, C) into one tensor (B, longest T, C) of the same dtype, in the order given.

    The arguments are those of :func:`collate_1d`. ``shift_right`` puts a frame of ``pad_idx`` first.
    """
    rows = _checked_rows(values, ndim=2)
    fill = _check_fill("pad_idx", pad_idx, rows[0].dtype)
    return _padded(_shifted(rows, fill) if shift_right else rows, fill, _padded_length(rows, max_len), left_pad)


def pad_rows(
    rows: Sequence[Tensor],
    fill: float,
    length: int,
    left: bool = False,
    *,
    axis: int = 0,
    dtype: torch.dtype | None = None,
    is_final: bool = False,
) -> Tensor:
    """Stack ``rows`` into a new contiguous tensor, padding their ``axis`` to ``length``. Nothing is checked.

    ``is_final`` says that a loader's worker would send the result on as it is.
    """
    shape = [*rows[0].shape]
    shape[axis] = length
    batch = rows[0].new_empty((len(rows), *shape), dtype=dtype)
    if is_final and batch.is_cpu and batch.numel() and get_worker_info():
        # As torch's own collater does. Otherwise the worker would copy the batch there.
        batch.set_(torch.UntypedStorage._new_shared(batch.nbytes), 0, batch.shape, batch.stride())
    batch.fill_(fill)
    for index, row in enumerate(rows):
        steps = row.shape[axis]
        batch[index].narrow(axis, length - steps if left else 0, steps).copy_(row)
    return batch


def _padded(rows: list[Tensor], fill: float, length: int, left: bool) -> Tensor:
    if rows[0].is_cpu and not any(row.requires_grad for row in rows):
        return pad_in_one_pass(rows, fill, length, left)
    return pad_rows(rows, fill, length, left)


def _checked_rows(values: Iterable[Any], ndim: int) -> list[Tensor]:
    rows = [row if isinstance(row, Tensor) else as_tensor(row, f"values[{i}]") for i, row in enumerate(values)]
    if not rows:
        raise ValueError("values must hold at least one sequence, got none")
    first_shape, first_dtype = rows[0].shape, rows[0].dtype
    for index, row in enumerate(rows):
        shape = row.shape
        if len(shape) != ndim:
            raise ValueError(f"values[{index}] must be {ndim}-D, got shape {tuple(shape)}")
        # Copying would broadcast a single channel, and cut floats to integers, without a word.
        if ndim == 2 and shape[1] != first_shape[1]:
            raise ValueError(f"values[{index}] has {shape[1]} channels, but values[0] has {first_shape[1]}")
        if row.dtype != first_dtype:
            raise TypeError(f"values[{index}] is {row.dtype}, but values[0] is {first_dtype}")
    return rows


def _padded_length(rows: list[Tensor], max_len: int | None) -> int:
    lengths = [row.shape[0] for row in rows]
    longest = max(lengths)
    if max_len is None:
        return longest
    if check_int("max_len", max_len) < longest:
        raise ValueError(f"max_len is {max_len}, but values[{lengths.index(longest)}] has length {longest}")
    return int(max_len)


def _check_fill(name: str, value: Any, dtype: torch.dtype) -> float:
    """``value``, if ``dtype`` can hold it. Torch would store −1 as 255 in uint8, and 0.5 as 0."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number = int(value) if isinstance(value, numbers.Integral) else float(value)
    if dtype.is_floating_point or dtype.is_complex:
        fits = not torch.finfo(dtype).max < abs(number) < float("inf")
    else:
        low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        fits = low <= number <= high and number == int(number)
    if not fits:
        raise ValueError(f"{name} must fit in {dtype}, got {value!r}")
    return number


def _shifted(rows: list[Tensor], first: float) -> list[Tensor]:
    return [torch.cat([torch.full_like(row[:1], first), row[:-1]]) for row in rows]
