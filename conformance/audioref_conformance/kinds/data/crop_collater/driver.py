"""Items in which every sample and frame holds its own position, and crops traced back to them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.data.crop_collater.traits import CropCollaterTrial
from audioref_conformance.kinds.toolkit import AdapterError, as_tensor, brief, expect

Item = dict[str, Any]

# Frame t of item i holds 10,000·(i + 1) + t, and each further band 100,000 more. Sample s holds 1,000,000·(i + 1) + s.
# With at most eight items, float32 holds all of them exactly.
_PER_ITEM, _PER_BAND, _PER_WAVE = 10_000, 100_000, 1_000_000
SMALLEST_VALUE = _PER_ITEM


@dataclass
class Batch:
    """A subject's batch, with ``wavs`` (B, n) and ``mels`` (B, C, F). ``raw`` is the dict that it returned."""

    raw: Mapping[str, Any]
    wavs: Tensor
    mels: Tensor

    def optional(self, key: str) -> Tensor | None:
        """A field of one axis a row, without any channel axis of size 1."""
        return None if self.raw.get(key) is None else _flat_rows(self.raw[key], key)

    def origins(self, items: list[Item]) -> list[tuple[int, int]]:
        """For each row, the item and the frame of it where the row's mel begins."""
        origins = []
        for row, mel in enumerate(self.mels):
            first = mel[0, 0].item()
            index, start = divmod(first - _PER_ITEM, _PER_ITEM)
            known = 0 <= index < len(items) and start in range(len(items[int(index)]["mel"]))
            expect(known, f"the mel in row {row} begins with {first:g}, which begins no frame of any item")
            origins.append((int(index), int(start)))
        return origins


class Cropper:
    """One of the subject's collaters. ``span`` is the number of frames that an item needs, context included."""

    def __init__(self, trial: CropCollaterTrial, max_frames: int | None, hop_size: int) -> None:
        self.trial, self.hop_size = trial, hop_size
        self.span = (max_frames or 0) + 2 * trial.traits.context
        self.collate = trial.call(max_frames, hop_size)
        if not callable(self.collate):
            raise AdapterError(f"the adapter returned {brief(self.collate)}, not a function of the items")
        self._made = 0

    def items(self, spare_frames: list[int]) -> list[Item]:
        """Items that many frames longer than ``span``. Each has a name of its own, in case names seed the crops."""
        items = []
        for index, spare in enumerate(spare_frames):
            frames = _PER_ITEM * (index + 1) + torch.arange(self.span + spare)
            items.append(
                {
                    "item_name": f"item{self._made + index}",
                    "wav": (_PER_WAVE * (index + 1) + torch.arange(len(frames) * self.hop_size)).float(),
                    "mel": (frames[:, None] + _PER_BAND * torch.arange(self.trial.traits.bands)).float(),
                    "pitch": frames,
                    "f0": frames + 0.5,
                }
            )
        self._made += len(items)
        return items

    def handed(self, items: list[Item]) -> list[Item]:
        """Copies on the trial's device."""
        device = self.trial.device
        return [
            {key: value.to(device, copy=True) if isinstance(value, Tensor) else value for key, value in item.items()}
            for item in items
        ]

    def crop(self, items: list[Item]) -> Batch:
        return self.read(self.collate(self.handed(items)))

    def read(self, returned: Any) -> Batch:
        expect(not is_empty(returned), "the batch is empty, though an item was long enough")
        if not isinstance(returned, Mapping) or not {"wavs", "mels"} <= returned.keys():
            found = f"the keys {list(returned)}" if isinstance(returned, Mapping) else type(returned).__name__
            raise AdapterError(f"the collater must return a dict with 'wavs' and 'mels', got {found}")
        wavs, mels = _flat_rows(returned["wavs"], "wavs"), as_tensor(returned["mels"], "mels")
        bands = self.trial.traits.bands
        fits = mels.ndim == 3 and mels.shape[:2] == (len(wavs), bands) and mels.shape[2] > 0
        expect(fits, f"mels has shape {tuple(mels.shape)}, expected ({len(wavs)}, {bands}, frames)")
        names = returned.get("item_name")
        expect(names is None or isinstance(names, Iterable), f"item_name is {brief(names)}, not a name for each row")
        return Batch(returned, wavs, mels)


def is_empty(returned: Any) -> bool:
    return returned is None or (isinstance(returned, Mapping) and not returned)


def _flat_rows(value: Any, name: str) -> Tensor:
    tensor = as_tensor(value, name)
    tensor = tensor[:, 0] if tensor.ndim == 3 and tensor.shape[1] == 1 else tensor
    expect(tensor.ndim == 2, f"{name} has shape {tuple(tensor.shape)}, expected (B, n) or (B, 1, n)")
    return tensor
