"""The reference's loader, with the collaters of its mel and vocoder pipelines."""

from typing import Any

import audioref
from audioref_conformance.kinds.data.loader.contract import KIND

_TRAITS: dict[str, Any] = {"tail": "drop", "global_seed": "shared"}


@KIND.reference(items="wave_mel", calls_set_epoch=False, **_TRAITS)
def mel_loader(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    return audioref.build_dataloader(dataset, rank, world_size, batch_size, num_workers)


@KIND.reference(items="vocoder", **_TRAITS)
def vocoder_loader(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    collater = audioref.CropCollater(8, dataset.hop_size)
    return audioref.build_dataloader(dataset, rank, world_size, batch_size, num_workers, collate_fn=collater)
