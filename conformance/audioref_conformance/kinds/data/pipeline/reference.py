"""The reference's loader over its datasets: whole recordings that are padded, and crops."""

from typing import Any

import audioref
from audioref_conformance.kinds.data.dataset.reference import HOP, RATE, mel_dataset, vocoder_dataset
from audioref_conformance.kinds.data.pipeline.contract import KIND

_TRAITS: dict[str, Any] = {
    "sample_rate": RATE,
    "hop_length": HOP,
    "seconds": 1.0,
    "tail": "drop",
    "global_seed": "shared",
    "resumes_draws": True,
}


@KIND.reference(audio=0, features=1, lengths=2, calls_set_epoch=False, **_TRAITS)
def mel_pipeline(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    return audioref.build_dataloader(mel_dataset(paths), rank, world_size, batch_size, num_workers)


@KIND.reference(audio="wavs", features="mels", **_TRAITS)
def vocoder_pipeline(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    return audioref.build_dataloader(vocoder_dataset(paths), rank, world_size, batch_size, num_workers)
