"""Puts a loader in the training loop, over items that show their index and the random draws made for them."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from audioref_conformance.kinds.data.loader.traits import LoaderTrial
from audioref_conformance.kinds.data.training_loop.driver import Loop
from audioref_conformance.kinds.toolkit import AdapterError, as_tensor, brief, expect
from audioref_conformance.traces import Row, Source
from audioref_conformance.traces.loop import Layout

# A power of two, so that index + frame / _FRAMES is exact in float32 for up to 8,192 items.
_FRAMES = 2048
_DRAW_RANGE = 2**24


_GENERATORS = [Source(f"{owner}'s generator", _DRAW_RANGE) for owner in ("Python", "NumPy", "torch")]
_CROPS, _NOISE = Source("the crops", values=100), Source("the noise", values=100)
# Enough for many shards and for a shuffle that chance never repeats.
_ITEMS_PER_RANK = 160


class TracedItems(Dataset[Any]):
    def __init__(self, size: int, style: str, hop_size: int, bands: int) -> None:
        self.size, self.style, self.hop_size, self.bands = size, style, hop_size, bands
        self._ramp = (torch.arange(_FRAMES) / _FRAMES).repeat_interleave(hop_size if style == "vocoder" else 0)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Any:
        index = range(self.size)[index]
        if self.style == "vocoder":
            wav = index + self._ramp
            mel = torch.zeros(1, self.bands).expand(_FRAMES, -1)
            contours = {"pitch": torch.ones(_FRAMES, dtype=torch.int64), "f0": torch.ones(_FRAMES)}
            return {"item_name": f"item{index}", "wav": wav, "mel": mel, **contours}
        draws = random.randrange(_DRAW_RANGE), np.random.randint(_DRAW_RANGE), int(torch.randint(_DRAW_RANGE, ()))
        values = torch.from_numpy(np.array([index, *draws], dtype=np.float32))
        if self.style == "tensor":
            return values
        frames = len(values) + index % 3
        return torch.cat([values, torch.zeros(frames * self.hop_size - len(values))]), torch.zeros(self.bands, frames)


@dataclass(frozen=True)
class Items:
    """Describes a ``TracedItems``, and reads batches of it back."""

    size: int
    style: str
    hop_size: int
    bands: int

    def __len__(self) -> int:
        return self.size

    def for_adapter(self) -> TracedItems:
        return TracedItems(self.size, self.style, self.hop_size, self.bands)

    def rows(self, batch: Any) -> list[Row]:
        rows = self._cropped_rows(batch) if self.style == "vocoder" else self._drawn_rows(batch)
        unknown = [row.item for row in rows if not 0 <= row.item < self.size]
        expect(not unknown, f"a batch holds {brief(unknown)}, which are no items of the {self.size}")
        return rows

    def _drawn_rows(self, batch: Any) -> list[Row]:
        if self.style == "wave_mel" and not (isinstance(batch, tuple | list) and batch):
            raise AdapterError(
                f"with items='wave_mel' a batch must be a tuple that begins with the waves: {brief(batch)}"
            )
        values = self._leading_values(batch[0] if self.style == "wave_mel" else batch, 1 + len(_GENERATORS))
        return [Row(_index(item), dict(zip(_GENERATORS, draws, strict=True))) for item, *draws in values]

    def _cropped_rows(self, batch: Any) -> list[Row]:
        if not (isinstance(batch, Mapping) and "wavs" in batch):
            raise AdapterError(f"with items='vocoder' a batch must be a dict with 'wavs', got {brief(batch)}")
        firsts = [first for (first,) in self._leading_values(batch["wavs"], 1)]
        draws = [{_CROPS: first % 1 * _FRAMES} for first in firsts]
        if batch.get("z") is not None:
            for own, (first,) in zip(draws, self._leading_values(batch["z"], 1), strict=False):
                own[_NOISE] = first
        return [Row(_index(first), own) for first, own in zip(firsts, draws, strict=True)]

    def _leading_values(self, rows: Any, count: int) -> list[list[float]]:
        if isinstance(rows, torch.Tensor) and rows.ndim > 1 and rows.shape[1:].numel() >= count:
            return rows.flatten(1)[:, :count].tolist()
        if isinstance(rows, torch.Tensor | np.ndarray | list | tuple) and getattr(rows, "ndim", None) != 0:
            values = [as_tensor(row, "a row of the batch").flatten()[:count].tolist() for row in rows]
            if all(len(row) == count for row in values):
                return values
        raise AdapterError(f"with items={self.style!r} a batch must hold one row for each item, got {brief(rows)}")


def _index(value: float) -> int:
    expect(np.isfinite(value) and np.isreal(value), f"a row begins with {value}, where its item began with its index")
    return int(value.real)


class LoaderLoop(Loop):
    long_epoch = 6

    def __init__(self, trial: LoaderTrial) -> None:
        super().__init__(trial)
        self.in_process_group = trial.traits.process_group

    def data(self, size: int) -> Items:
        traits = self.trial.traits
        return Items(size, traits.items, traits.hop_size, traits.bands)

    def usual_size(self, layout: Layout) -> int:
        """At least 16 batches or shards for each rank."""
        steps = max(_ITEMS_PER_RANK, 16 * self.traits.shard_size, 16 * self.batch_size) // self.batch_size
        return (layout.ranks * steps + 2) * self.batch_size + 1

    def layout(self, ranks: int, workers: int) -> Layout:
        return super().layout(2 if self.in_process_group else ranks, workers)

    def why_items_repeat(self) -> str:
        return "the subject declares repeats=True" if self.trial.traits.repeats else ""
