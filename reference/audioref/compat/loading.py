"""The loader, the stacking collater and the vocoder dataset, under their old spellings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from audioref import loading
from audioref._seeding import derive_seed
from audioref.collation import collate_skip_none as collate_fn
from audioref.datasets import vocoder

__all__ = ["VocoderDataset", "build_dataloader", "collate_fn"]


def build_dataloader(
    rank: int = 0,
    world_size: int = 1,
    batch_size: int = 32,
    num_workers: int = 0,
    prefetch_factor: int | None = 16,
) -> loading.ResumableLoader:
    """``audioref.build_dataloader`` over the default ``audioref.compat.PseudoDataset``. It ignores a process group."""
    from audioref.compat.mel import PseudoDataset

    return loading.build_dataloader(PseudoDataset(), rank, world_size, batch_size, num_workers, prefetch_factor)


class VocoderDataset(vocoder.VocoderDataset):
    """``audioref.VocoderDataset``, set up from a dict of hyperparameters.

    Args:
        prefix: The store's name.
        shuffle: Whether ``ordered_indices`` shuffles.
        hparams: Holds ``binary_data_dir``, ``max_samples`` and ``hop_size``, and optionally ``seed``.
    """

    def __init__(self, prefix: str, shuffle: bool = False, *, hparams: Mapping[str, Any]) -> None:
        if missing := [key for key in ("binary_data_dir", "max_samples", "hop_size") if key not in hparams]:
            raise ValueError(f"hparams lacks {', '.join(missing)}")
        seed = hparams.get("seed", 0)
        super().__init__(hparams["binary_data_dir"], prefix, hparams["max_samples"], hparams["hop_size"], seed=seed)
        self.hparams = hparams
        self.shuffle = shuffle
        self._order_rng = np.random.default_rng(derive_seed("order", seed))

    def ordered_indices(self) -> np.ndarray:
        """Every index once: in a new order at each call with ``shuffle``, else ascending."""
        return self._order_rng.permutation(len(self)) if self.shuffle else np.arange(len(self))
