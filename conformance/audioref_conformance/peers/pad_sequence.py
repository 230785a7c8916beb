"""``torch.nn.utils.rnn.pad_sequence``."""

import inspect
from typing import Any

from torch.nn.utils.rnn import pad_sequence

import audioref_conformance as ac

_TRAITS: dict[str, Any] = {"order": "kept", "dtypes": ("float32", "float64", "float16", "bfloat16", "int64", "bool")}


@ac.pad_collater(items="wave", pad_value=0, **_TRAITS)
def waves(items: list[Any]) -> Any:
    return pad_sequence(items, batch_first=True)


@ac.pad_collater(items="frames", pad_value=-10, log_mel=True, order="kept")
def log_mels(items: list[Any]) -> Any:
    return pad_sequence(items, batch_first=True, padding_value=-10)


@ac.pad_collater(items="frames", pad_value=0, log_mel=True, order="kept")
def log_mels_with_default_padding(items: list[Any]) -> Any:
    return pad_sequence(items, batch_first=True)


if "padding_side" in inspect.signature(pad_sequence).parameters:  # From torch 2.5.

    @ac.pad_collater(items="wave", pad_value=0, side="left", **_TRAITS)
    def waves_padded_left(items: list[Any]) -> Any:
        return pad_sequence(items, batch_first=True, padding_side="left")
