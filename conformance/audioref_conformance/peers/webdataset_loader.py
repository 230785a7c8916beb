"""WebDataset's pipeline: tar shards, shuffled, split by rank and worker, then a shuffle buffer."""

import functools
import io
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import webdataset as wds

import audioref_conformance as ac

SHARD_SIZE = 4


@functools.cache
def _shards(size: int) -> list[str]:
    """Tar files whose members are empty, and named by their items' indices."""
    folder, paths = Path(tempfile.mkdtemp()), []
    for start in range(0, size, SHARD_SIZE):
        paths.append(str(folder / f"{start}.tar"))
        with tarfile.open(paths[-1], "w") as shard:
            for index in range(size)[start : start + SHARD_SIZE]:
                shard.addfile(tarfile.TarInfo(f"{index}.txt"), io.BytesIO())
    return paths


def _every_nth(shards: Iterator[Any], rank: int, world_size: int) -> Iterator[Any]:
    return (shard for place, shard in enumerate(shards) if place % world_size == rank)


def _item(sample: dict[str, Any], dataset: Any) -> Any:
    return dataset[int(sample["__key__"])]


@ac.loader(tail="exact", shard_size=SHARD_SIZE)
def web_loader(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    split = functools.partial(_every_nth, rank=rank, world_size=world_size)
    stream = wds.WebDataset(_shards(len(dataset)), shardshuffle=10_000, nodesplitter=split)
    items = stream.shuffle(16).map(functools.partial(_item, dataset=dataset))
    return wds.WebLoader(items, batch_size=batch_size, num_workers=num_workers)
