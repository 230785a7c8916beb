"""Checks your Dataset on real files. Run: audioref check THIS_FILE"""

import tempfile
from pathlib import Path
from typing import Any

import audioref
import audioref_conformance as ac


# Traits describe your items and your data; `audioref explain dataset` lists them all.
#   sample_rate:          the rate of the audio in an item
#   audio, name:          where the wave and the file's name are: a key, an index, or a tuple of them. Left out, they
#                         are sought; either is enough
#   features, hop_length: where the frames are, if there are any, and the samples for each
#   resamples, stereo, silence: False if your files never have another rate, two channels or digital silence
@ac.dataset(sample_rate=24_000, audio=0, features=1, hop_length=300)
def my_dataset(paths: list[str]) -> Any:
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

    return audioref.MelDataset(folder / "train.txt", 24_000)
