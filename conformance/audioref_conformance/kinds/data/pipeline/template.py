"""Checks your Dataset, sampler, collater and DataLoader together, on real files. Run: audioref check THIS_FILE"""

import tempfile
from pathlib import Path
from typing import Any

import audioref
import audioref_conformance as ac


# Traits describe your batches and your training script; `audioref explain pipeline` lists them all.
#   sample_rate: the rate of the audio in a batch
#   audio, name: where the waves and the files' names are: a key, an index, or a tuple of them. Left out, they are
#                sought; either is enough
#   lengths:     where the waves' lengths are, if the batch is padded
#   sharded:     False if your code is written for one process
#   tail:        "pad", "drop" or "exact", where the ranks don't divide the files
#   global_seed: "shared" if your script seeds every rank alike before it builds the loader, else "per_rank"
# With several ranks, this runs in real processes that share a process group.
@ac.pipeline(sample_rate=24_000, audio=0, lengths=2, tail="drop", global_seed="shared")
def my_pipeline(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    # `paths` lists real audio files. Build your own dataset over them, in whichever form it takes:
    folder = Path(tempfile.mkdtemp())

    # A list file:
    (folder / "train.txt").write_text("\n".join(paths))

    # A JSON manifest:
    #   rows = [{"audio": path, "duration": soundfile.info(path).duration, "text": "hello"} for path in paths]
    #   (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))

    # A folder, which holds just these files:
    #   folder = Path(paths[0]).parent

    # Tar shards of four files each, so that every worker of every rank can have some:
    #   for first in range(0, len(paths), 4):
    #       with tarfile.open(folder / f"{first // 4:03d}.tar", "w") as shard:
    #           for path in paths[first : first + 4]:
    #               shard.add(path, Path(path).name)

    dataset = audioref.MelDataset(folder / "train.txt", 24_000)
    return audioref.build_dataloader(dataset, rank, world_size, batch_size, num_workers)
