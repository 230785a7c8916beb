"""A stream of Hugging Face `datasets` in twelve shards, shuffled, split by node, and resumed by torchdata."""

from pathlib import Path
from typing import Any

import datasets
from datasets.distributed import split_dataset_by_node
from torchdata.stateful_dataloader import StatefulDataLoader

import audioref_conformance as ac
from audioref_conformance.peers._crops import RATE, random_crop


def _decode(row: dict[str, Any]) -> dict[str, Any]:
    return {"wave": random_crop(Path(row["path"]).read_bytes())}


def _stream(paths: list[str]) -> Any:
    rows = datasets.Dataset.from_dict({"path": paths}).to_iterable_dataset(num_shards=min(12, len(paths)))
    return rows.shuffle(seed=0, buffer_size=8).map(_decode)


@ac.dataset(sample_rate=RATE, audio="wave", name="path")
def stream(paths: list[str]) -> Any:
    return _stream(paths)


@ac.pipeline(sample_rate=RATE, audio="wave", name="path")
def split_stream(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    return StatefulDataLoader(
        split_dataset_by_node(_stream(paths), rank, world_size), batch_size, num_workers=num_workers
    )
