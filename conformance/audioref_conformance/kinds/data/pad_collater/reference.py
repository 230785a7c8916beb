"""The reference's pad collaters, and what ``audioref diff`` compares a subject with."""

from typing import Any

import torch

import audioref
from audioref_conformance.kinds.data.pad_collater.contract import KIND
from audioref_conformance.kinds.data.pad_collater.driver import collated, make_fields, make_items, taken_apart
from audioref_conformance.kinds.data.pad_collater.requirements import BATCHES
from audioref_conformance.kinds.data.pad_collater.traits import PadCollaterTrial

_DTYPES = ("float32", "float64", "float16", "int64", "uint8", "bool")


@KIND.reference(
    order="longest_first", pad_value=-10, log_mel=True, silence=-1.878, takes_arrays=True, takes_leading_axis=True
)
def collate(items: list[Any]) -> Any:
    return audioref.collate(items)


@KIND.reference(items="wave", order="kept", pad_value=0, dtypes=_DTYPES, takes_arrays=True)
def collate_1d(items: list[Any]) -> Any:
    return audioref.collate_1d(items)


@KIND.reference(items="frames", order="kept", side="left", pad_value=1, dtypes=_DTYPES, takes_arrays=True)
def collate_2d_left(items: list[Any]) -> Any:
    return audioref.collate_2d(items, pad_idx=1, left_pad=True)


@KIND.baseline(tolerance=0, **BATCHES)
def _both(trial: PadCollaterTrial, lengths: list[int]) -> tuple[Any, Any]:
    """``collate`` for pairs, else ``collate_1d`` or ``collate_2d``, with the declared side and padding."""
    traits, fields = trial.traits, make_fields(trial, lengths)
    items, options = make_items(trial, fields), (traits.pad_value or 0, traits.side == "left")
    if traits.items == "wave_mel":
        expected = audioref.collate(items, **({} if traits.pad_value is None else {"mel_pad": traits.pad_value}))
    elif traits.items == "mel":
        expected = audioref.collate_2d([mel.T for mel in items], *options).transpose(1, 2)
    else:
        expected = (audioref.collate_1d if traits.items == "wave" else audioref.collate_2d)(items, *options)
    actual_parts: dict[str, torch.Tensor] = {}
    expected_parts: dict[str, torch.Tensor] = {}
    for got, wanted in zip(collated(trial, lengths), taken_apart(trial, fields, expected), strict=True):
        actual_parts[got.name], expected_parts[got.name] = got.padded, wanted.padded
        if got.lengths is not None and wanted.lengths is not None:
            key = f"lengths of {got.name}"
            actual_parts[key], expected_parts[key] = got.lengths, wanted.lengths
    return actual_parts, expected_parts
