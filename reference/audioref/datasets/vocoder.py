"""Waves with their mels, pitch and f0, from an indexed store."""

import logging
import operator
import os
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from audioref._arguments import check_int
from audioref.collation import CropCollater
from audioref.collation._aligned import DTYPES, aligned_fields
from audioref.datasets.store import IndexedDataset

__all__ = ["VocoderDataset"]

_log = logging.getLogger(__name__)


class VocoderDataset(Dataset[dict[str, Any]]):
    """The items of the store ``<data_dir>/<prefix>`` that are long enough for a crop.

    An item holds ``id`` (its index in the store), ``item_name``, float32 ``mel`` (T, C) and ``wav`` (T·hop,), and
    where the store has them, int64 ``pitch`` and float32 ``f0`` (T,).

    Args:
        data_dir: The folder of the store, and of ``<prefix>_lengths.npy``, which holds each item's T.
        prefix: The store's name. With ``test``, items are neither left out nor cropped.
        max_samples: The length of a crop, rounded down to whole frames.
        hop_size: Samples per frame.
        seed: The collater's seed.
        trusted: Let the store's pickles hold more than plain data and arrays. They can then run any code.

    Attributes:
        sizes: The T of each item that is kept.
        collater: The ``CropCollater`` for these settings.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str],
        prefix: str,
        max_samples: int,
        hop_size: int,
        *,
        seed: int = 0,
        trusted: bool = False,
    ) -> None:
        if not isinstance(data_dir, str | os.PathLike):
            raise TypeError(f"data_dir must be a path, got {data_dir!r}")
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be a string, got {prefix!r}")
        self.prefix = prefix
        self.hop_size = check_int("hop_size", hop_size, minimum=1)
        self.max_samples = check_int("max_samples", max_samples, minimum=0 if prefix == "test" else self.hop_size)
        frames = None if prefix == "test" else self.max_samples // self.hop_size
        self.collater = CropCollater(frames, self.hop_size, seed=seed)

        self._path = Path(data_dir) / prefix
        self._lengths_path = Path(data_dir) / f"{prefix}_lengths.npy"
        self._store = IndexedDataset(self._path, trusted=trusted)
        lengths = _read_lengths(self._lengths_path)
        if len(lengths) != len(self._store):
            raise ValueError(
                f"{self._lengths_path} has {len(lengths)} lengths, but the store {self._path} has "
                f"{len(self._store)} items"
            )
        self._ids = np.flatnonzero(lengths >= (frames or 0))
        self.sizes: list[int] = lengths[self._ids].tolist()
        if short := len(lengths) - len(self):
            _log.warning("%s: left out %d of %d items, shorter than %d frames", self._path, short, len(lengths), frames)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is outside the {len(self)} items kept of {self._path}")
        store_index = int(self._ids[index])
        item = self._store.read(store_index)
        name = f"item {store_index} of {self._path}"
        fields = aligned_fields(item, self.hop_size, name)
        if (frames := fields["mel"].shape[0]) != self.sizes[index]:
            raise ValueError(
                f"{name} ({item['item_name']!r}) has {frames} frames, but {self._lengths_path} says {self.sizes[index]}"
            )
        tensors = {key: field.to(DTYPES[key]) for key, field in fields.items()}
        return {"id": store_index, "item_name": item["item_name"], **tensors}


def _read_lengths(path: Path) -> np.ndarray:
    try:
        # Mapping checks the header's shape against the file's size, where loading would allocate it first.
        lengths = np.array(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OverflowError, TokenError) as error:
        raise ValueError(f"{path} is not a NumPy array of frame counts: {error}") from None
    if lengths.ndim != 1 or lengths.dtype.kind not in "iuf":
        raise ValueError(f"{path} must hold one frame count an item, got {lengths.dtype} of shape {lengths.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(lengths) | (lengths < 0) | (lengths != np.floor(lengths)))):
        raise ValueError(f"{path} gives item {bad[0]} a length of {lengths[bad[0]]}")
    return lengths.astype(np.int64)
