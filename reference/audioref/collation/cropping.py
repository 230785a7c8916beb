"""Random frame-aligned crops, for training vocoders."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from audioref import _distributed
from audioref._arguments import check_choice, check_float, check_int
from audioref._seeding import seeded_generator
from audioref.collation._aligned import CONTOURS, DTYPES, aligned_fields
from audioref.collation._batch_seed import batch_seed
from audioref.collation._tensors import MEL_PAD
from audioref.collation.padding import pad_rows


class CropCollater:
    """Takes one random crop of F frames from each item, with the samples that belong to those frames.

    Items are dicts of ``item_name``, ``wav`` (T·hop,), ``mel`` (T, C), and optionally ``pitch`` and ``f0`` (T,).
    A batch is a dict of:

    - ``wavs`` and standard normal noise ``z``, (B, 1, F·hop), and ``mels`` (B, C, F), all float32;
    - int64 ``pitches`` and float32 ``f0``, (B, F), where the items have them;
    - ``item_name``, a list, and ``lengths``, each row's frames as int64 (B,) on the CPU.

    With no item the batch is ``{}``.

    Args:
        max_frames: F. None keeps whole items, padded to the longest.
        hop_size: Samples per frame.
        seed: Decides crops and noise, together with the batch's place in the run.
        mel_pad: The value that mels are padded with. The other fields are padded with 0.
        short_items: An item of fewer than F frames is padded on the right, or with ``drop`` left out with a warning.
    """

    short_items = "pad"  # for a collater that release 0.1 pickled

    def __init__(
        self,
        max_frames: int | None,
        hop_size: int,
        *,
        seed: int = 0,
        mel_pad: float = MEL_PAD,
        short_items: Literal["pad", "drop"] = "pad",
    ) -> None:
        self.max_frames = None if max_frames is None else check_int("max_frames", max_frames, minimum=1)
        self.hop_size = check_int("hop_size", hop_size, minimum=1)
        self.seed = check_int("seed", seed)
        self.mel_pad = check_float("mel_pad", mel_pad)
        self.short_items = check_choice("short_items", short_items, ("pad", "drop"))
        self._calls = 0

    def __call__(self, batch: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        names, items = self._kept(list(batch))
        if not items:
            return {}
        generator = self._generator(names)
        if self.max_frames is not None:
            items = [self._crop(item, self.max_frames, generator) for item in items]

        lengths = [item["mel"].shape[0] for item in items]
        frames = self.max_frames or max(lengths)
        wavs = pad_rows([item["wav"] for item in items], 0, frames * self.hop_size, dtype=DTYPES["wav"]).unsqueeze(1)
        result: dict[str, Any] = {
            "z": torch.randn(wavs.shape, generator=generator, dtype=wavs.dtype, device="cpu").to(wavs.device),
            "wavs": wavs,
            "mels": pad_rows([item["mel"].T for item in items], self.mel_pad, frames, axis=1, dtype=DTYPES["mel"]),
        }
        for field, key in (("pitch", "pitches"), ("f0", "f0")):
            if field in items[0]:
                result[key] = pad_rows([item[field] for item in items], 0, frames, dtype=DTYPES[field])
        return {**result, "item_name": names, "lengths": torch.tensor(lengths, device="cpu")}

    def __repr__(self) -> str:
        options = f"seed={self.seed}, mel_pad={self.mel_pad}, short_items={self.short_items!r}"
        return f"CropCollater({self.max_frames}, {self.hop_size}, {options})"

    def _kept(self, batch: list[Mapping[str, Any]]) -> tuple[list[Any], list[dict[str, Tensor]]]:
        """The names and checked fields of the items that stay in the batch."""
        checked = [aligned_fields(item, self.hop_size, f"item {index}") for index, item in enumerate(batch)]
        names, items = [], []
        for item, fields in zip(batch, checked, strict=True):
            name, frames = item["item_name"], fields["mel"].shape[0]
            _check_alike(name, fields, batch[0]["item_name"], checked[0])
            if self.short_items == "drop" and self.max_frames is not None and frames < self.max_frames:
                warnings.warn(f"left out {name!r}: it has {frames} frames, a crop {self.max_frames}", stacklevel=3)
            else:
                names.append(name)
                items.append(fields)
        return names, items

    def _generator(self, names: list[Any]) -> torch.Generator:
        if (position := batch_seed.get()) is not None:
            return seeded_generator("crop", self.seed, position)
        # In a plain DataLoader each worker counts from the same number in every epoch; its own seed tells them apart.
        # A spawned worker doesn't know its rank, but ranks hold different items.
        worker = get_worker_info()
        self._calls += 1
        place = (_distributed.rank(), worker.seed if worker else "main", self._calls)
        return seeded_generator("crop", self.seed, *place, *map(ascii, names))

    def _crop(self, item: dict[str, Tensor], frames: int, generator: torch.Generator) -> dict[str, Tensor]:
        if item["mel"].shape[0] < frames:
            return item
        start = int(torch.randint(item["mel"].shape[0] - frames + 1, (), generator=generator, device="cpu"))
        crop = {key: field[start : start + frames] for key, field in item.items() if key != "wav"}
        crop["wav"] = item["wav"][start * self.hop_size : (start + frames) * self.hop_size]
        return crop


def _check_alike(name: Any, item: dict[str, Tensor], first_name: Any, first: dict[str, Tensor]) -> None:
    if item["mel"].shape[1] != first["mel"].shape[1]:
        raise ValueError(f"{name!r} has {item['mel'].shape[1]} bands, but {first_name!r} has {first['mel'].shape[1]}")
    for key in CONTOURS:
        if (key in item) != (key in first):
            has, lacks = (name, first_name) if key in item else (first_name, name)
            raise ValueError(f"{has!r} has {key!r} and {lacks!r} doesn't; give it to every item or to none")
