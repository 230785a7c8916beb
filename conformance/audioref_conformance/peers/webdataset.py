"""WebDataset over tar shards of four files, split by node and by worker, with both of its shuffles."""

import tarfile
import tempfile
from pathlib import Path
from typing import Any

import webdataset

import audioref_conformance as ac
from audioref_conformance.peers._crops import RATE, random_crop


def _stream(paths: list[str], **options: Any) -> Any:
    folder = Path(tempfile.mkdtemp())
    shards = {str(folder / f"{first:03d}.tar"): paths[first : first + 4] for first in range(0, len(paths), 4)}
    for shard, members in shards.items():
        with tarfile.open(shard, "w") as archive:
            for path in members:
                archive.add(path, Path(path).name)
    stream = webdataset.WebDataset(list(shards), nodesplitter=webdataset.split_by_node, empty_check=False, **options)
    return stream.shuffle(8).map_dict(wav=random_crop).to_tuple("wav", "__key__")


@ac.dataset(sample_rate=RATE, audio=0, name=1)
def shards(paths: list[str]) -> Any:
    return _stream(paths, shardshuffle=100)


@ac.pipeline(sample_rate=RATE, audio=0, name=1)
def split_shards(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    stream = _stream(paths, shardshuffle=100).batched(batch_size)
    return webdataset.WebLoader(stream, batch_size=None, num_workers=num_workers)


@ac.pipeline(sample_rate=RATE, audio=0, name=1, tail="exact")
def deterministic_shuffle(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    stream = _stream(paths, shardshuffle=100, detshuffle=True, seed=0).batched(batch_size)
    return webdataset.WebLoader(stream, batch_size=None, num_workers=num_workers)
