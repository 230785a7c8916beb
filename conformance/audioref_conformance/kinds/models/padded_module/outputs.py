"""Finds the frames and their lengths in whatever a model returns."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from audioref_conformance.kinds.toolkit import AdapterError, as_tensor, brief


def frames_and_marks(result: Any) -> tuple[Tensor, Tensor | None]:
    """``y``, and the lengths or the mask that came with it, if any."""
    if isinstance(result, Tensor):
        return torch.view_as_real(result) if result.is_complex() else result, None
    if isinstance(result, PackedSequence):
        return pad_packed_sequence(result, batch_first=True)
    if dataclasses.is_dataclass(result) and not isinstance(result, Mapping):
        result = vars(result)
    if isinstance(result, Mapping):  # Such as a ModelOutput, which may begin with its loss.
        marks = [value for key, value in result.items() if _names_marks(key) and value is not None]
        frames = [value for key, value in result.items() if not _names_marks(key) and getattr(value, "ndim", 0) > 1]
        parts = [*frames[:1], *marks] if frames else []
    else:
        parts = list(result) if isinstance(result, tuple | list) else []
    if not parts or isinstance(parts[0], list):
        raise AdapterError(f"f(x, lengths) gave {brief(result)}, not y or (y, lengths or a mask)")
    y, own_marks = frames_and_marks(parts[0])
    return y, own_marks if len(parts) == 1 or _is_state(parts[1]) else as_tensor(parts[1], "what follows y")


def _names_marks(key: object) -> bool:
    return re.search(r"(length|lengths|lens|attention_mask|padding_mask|^mask)$", str(key)) is not None


def _is_state(value: Any) -> bool:
    """An RNN's state, attention weights or other features, as against lengths or a mask."""
    if isinstance(value, tuple | list):
        return not all(isinstance(part, int) for part in value) or not value
    if isinstance(value, Tensor) and value.is_floating_point() and value.ndim != 1:
        return value.ndim == 0 or not ((value == 0) | (value == 1)).all()
    return not hasattr(value, "__array__")
