"""Items whose values say where they came from, and the subject's batch taken apart again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.data.pad_collater.traits import PadCollaterTrial
from audioref_conformance.kinds.toolkit import AdapterError, as_tensor, brief, expect

# Item i holds 1000·(i + 1) + its step, and each further band 50,000 more: whole numbers that float32 holds exactly.
_PER_ITEM, _PER_BAND = 1000, 50_000
# Steps wrap at a prime, which no likely shift is a multiple of.
_STEP_WRAP = 997


@dataclass
class Field:
    """One padded field, with time as the last axis throughout.

    Attributes:
        name: What messages call it.
        sequences: Each item's values, (n,) or (C, T).
        padded: The subject's batch, (B, n) or (B, C, T).
        lengths: The subject's lengths, if it gives any.
        left: Whether the padding comes first.
    """

    name: str
    sequences: list[Tensor]
    padded: Tensor
    lengths: Tensor | None
    left: bool

    def owners(self) -> list[int]:
        """The item that each row holds, going by its first value that belongs to any."""
        owners = []
        for row, values in enumerate(self.padded if self.padded.ndim == 2 else self.padded[:, 0]):
            numbers = (values.flip(0) if self.left else values).double() // _PER_ITEM - 1
            known = numbers[(numbers >= 0) & (numbers < len(self.sequences))]
            expect(len(known), f"row {row} of the {self.name} holds none of the items: {brief(values.tolist())}")
            owners.append(int(known[0]))
        return owners

    def rows(self) -> Iterator[tuple[str, Tensor, Tensor, Tensor]]:
        """For each row: its name, its item, the part where the item belongs, and the padding."""
        for row, owner in enumerate(self.owners()):
            sequence, values = self.sequences[owner], self.padded[row]
            spare = max(0, values.shape[-1] - sequence.shape[-1])
            cut = spare if self.left else values.shape[-1] - spare
            head, tail = values[..., :cut], values[..., cut:]
            content, padding = (tail, head) if self.left else (head, tail)
            yield f"row {row} of the {self.name} (item {owner})", sequence, content, padding


def named_dtype(name: Any) -> torch.dtype:
    dtype = getattr(torch, name, None) if isinstance(name, str) else name
    if not isinstance(dtype, torch.dtype):
        raise AdapterError(f"the trait dtypes must name torch dtypes, such as 'float32', got {name!r}")
    return dtype


def make_fields(
    trial: PadCollaterTrial, lengths: list[int], dtype: torch.dtype | None = None
) -> dict[str, list[Tensor]]:
    """For each field, every item's values, with time last. ``lengths`` counts frames, or a lone wave's samples."""
    traits = trial.traits
    dtype = dtype or named_dtype(next(iter(traits.dtypes), None))
    fields = {}
    if traits.items in ("wave", "wave_mel"):
        hop = traits.hop_size if traits.items == "wave_mel" else 1
        fields["waves"] = [_wave(index, length * hop, dtype) for index, length in enumerate(lengths)]
    if traits.items != "wave":
        bands = _PER_BAND * torch.arange(traits.bands)[:, None]
        mels = [(_steps(index, length) + bands).to(dtype) for index, length in enumerate(lengths)]
        fields["frames" if traits.items == "frames" else "mels"] = mels
    return fields


def make_items(
    trial: PadCollaterTrial, fields: dict[str, list[Tensor]], wrap: Callable[[Tensor], Any] | None = None
) -> list[Any]:
    """Copies of the fields in the subject's layout. ``wrap`` changes each before it is handed over."""

    def handed(name: str, sequence: Tensor) -> Any:
        laid_out = sequence.T if name == "frames" else sequence
        copy = laid_out.to(trial.device, copy=True, memory_format=torch.contiguous_format)
        return wrap(copy) if wrap else copy

    columns = [[handed(name, sequence) for sequence in sequences] for name, sequences in fields.items()]
    return list(zip(*columns, strict=True)) if len(columns) > 1 else columns[0]


def collated(trial: PadCollaterTrial, lengths: list[int], wrap: Callable[[Tensor], Any] | None = None) -> list[Field]:
    fields = make_fields(trial, lengths)
    return taken_apart(trial, fields, trial.call(make_items(trial, fields, wrap)))


def taken_apart(trial: PadCollaterTrial, fields: dict[str, list[Tensor]], returned: Any) -> list[Field]:
    count = len(fields)
    parts = list(returned) if isinstance(returned, tuple) or (count > 1 and isinstance(returned, list)) else [returned]
    if len(parts) not in (count, 2 * count) or returned is None:
        raise AdapterError(
            f"with items={trial.traits.items!r} the adapter must return the {' and '.join(fields)}, then optionally "
            f"their lengths; it returned {len(parts)} value(s): {brief(returned)}"
        )
    result = []
    for index, (name, sequences) in enumerate(fields.items()):
        padded = as_tensor(parts[index], f"the batch of {name}")
        given = tuple(padded.shape)
        if name == "waves" and padded.ndim == 3 and padded.shape[1] == 1:
            padded = padded[:, 0]
        if name == "frames" and padded.ndim == 3:
            padded = padded.transpose(1, 2)
        axes = {"waves": "n", "frames": f"T, {trial.traits.bands}", "mels": f"{trial.traits.bands}, T"}[name]
        fits = padded.ndim > 1 and padded.shape[1:-1] == sequences[0].shape[:-1]
        expect(fits, f"the batch of {name} has shape {given}, expected (B, {axes})")
        lengths = as_tensor(parts[count + index], f"the lengths of the {name}") if len(parts) > count else None
        result.append(Field(name, sequences, padded, lengths, trial.traits.side == "left"))
    return result


def _steps(index: int, length: int) -> Tensor:
    return _PER_ITEM * (index + 1) + torch.arange(length) % _STEP_WRAP


def _wave(index: int, length: int, dtype: torch.dtype) -> Tensor:
    """Recordings often end in exact zeros, which aren't padding. Token ids never do."""
    wave = _steps(index, length).to(dtype)
    if length > 1 and dtype.is_floating_point:
        wave[-1] = 0
    return wave
