"""A clip from each file of a corpus, and each file whole, beside soundfile, torchcodec and Lhotse.

Every contender gives float32 samples at the files' own rate. Each row says how many of its reads differ from a plain
decode of the whole file, since a seek that lands elsewhere is no read of the same clip.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import soundfile as sf

from audioref import ClipDataset
from audioref.datasets.audio import read_recording
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.corpus import DESCRIPTION, FILES, RATE, SUFFIXES, corpus
from audioref_benchmarks.suite.shared import peer, role_of

pytestmark = pytest.mark.kind("clip_reader")
# Gives the samples (n,) of a file, by its number.
Read = Callable[[int], Any]

DURATION = 2
# Far above the rounding by which two decoders differ, and far below the error of a shift by one sample.
TOLERANCE = 1e-4


def with_audioref(paths: list[str], starts: list[float] | None) -> Read:
    if starts is None:
        return lambda number: read_recording(paths[number], RATE)
    table = {"fn": paths, "pos": [start + DURATION / 2 for start in starts]}
    dataset = ClipDataset(table, "", RATE, DURATION, standardize=False)
    return lambda number: dataset[number][0]


def with_soundfile(paths: list[str], starts: list[float] | None) -> Read:
    if starts is None:
        return lambda number: sf.read(paths[number], dtype="float32")[0]
    return lambda number: sf.read(paths[number], DURATION * RATE, int(starts[number] * RATE), dtype="float32")[0]


def with_torchcodec(paths: list[str], starts: list[float] | None) -> Read:
    decoder = peer("torchcodec.decoders").AudioDecoder
    if starts is None:
        return lambda number: decoder(paths[number]).get_all_samples().data[0]

    def read(number: int) -> Any:
        file = decoder(paths[number])
        start = starts[number] + (file.metadata.begin_stream_seconds_from_header or 0)  # an MP3 begins after its delay
        return file.get_samples_played_in_range(start, start + DURATION).data[0]

    return read


def with_lhotse(paths: list[str], starts: list[float] | None) -> Read:
    recordings = [peer("lhotse").Recording.from_file(path) for path in paths]  # its manifest, made before training
    if starts is None:
        return lambda number: recordings[number].load_audio()[0]
    return lambda number: recordings[number].load_audio(0, starts[number], DURATION)[0]


CONTENDERS = {
    "audioref": with_audioref,
    "soundfile": with_soundfile,
    "torchcodec": with_torchcodec,
    "Lhotse": with_lhotse,
}


def wrong_percent(read: Read, paths: list[str], starts: list[float] | None) -> float:
    """Of up to 50 reads."""

    def is_wrong(number: int) -> bool:
        expected, samples = sf.read(paths[number], dtype="float32")[0], np.asarray(read(number))
        if starts:
            expected = expected[int(starts[number] * RATE) :][: DURATION * RATE]
        return samples.shape != expected.shape or np.abs(samples - expected).max() > TOLERANCE

    return 100 * float(np.mean([is_wrong(number) for number in range(min(len(paths), 50))]))


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("name", SUFFIXES)
@pytest.mark.parametrize("extent", ["clip", "whole"])
def test_corpus(measure: Measure, extent: str, name: str, contender: str) -> None:
    paths, rng = corpus(measure, name), np.random.default_rng(0)
    # Eighths of a second, which no contender rounds to another sample.
    anywhere = [float(rng.integers(8 * (sf.info(path).duration - DURATION) + 1)) / 8 for path in paths]
    starts = anywhere if extent == "clip" else None
    read = CONTENDERS[contender](paths, starts)

    def read_all() -> None:
        for number in range(len(paths)):
            read(number)

    case = f"{name}, a {DURATION} s clip from each" if starts else f"{name}, each whole"
    measure(read_all, group=f"corpus: {DESCRIPTION}", case=case, contender=contender, role=role_of(contender))
    measure.rate("files per second", len(paths))
    wrong = measure.figures["wrong reads (%)"] = wrong_percent(read, paths, starts)
    assert contender != "audioref" or wrong == 0


ADDED_MEMORY = """
import os, sys, audioref, psutil
names = os.listdir(sys.argv[1])
dataset = audioref.ClipDataset({"fn": names, "pos": [1] * len(names)}, sys.argv[1], 16_000, 0.01)
dataset[0]
before = psutil.Process().memory_info().rss
for number in range(len(dataset)):
    dataset[number]
print((psutil.Process().memory_info().rss - before) / 2**20)
"""


@pytest.mark.parametrize("files", [1000, 100_000])
def test_many_files(measure: Measure, files: int) -> None:
    originals, folder = corpus(measure, "FLAC"), tempfile.mkdtemp(dir=measure.settings.scratch)
    paths = [f"{folder}/{number}.flac" for number in range(files if measure.timed else 4)]
    for number, path in enumerate(paths):
        os.link(originals[number % len(originals)], path)
    read = with_audioref(paths, [0] * len(paths))
    row: dict[str, Any] = {"case": f"{files:,} files", "size": files, "size_label": "files"}
    lengths = measure(
        lambda: {len(read(number)) for number in range(len(originals))},
        group=f"corpus: clips from {FILES} FLAC files, by the corpus's size",
        contender="audioref",
        role="reference",
        **row,
    )
    assert lengths == {DURATION * RATE}
    if measure.timed:
        # In a new process, whose allocator holds no freed memory to hide growth in.
        added = subprocess.check_output([sys.executable, "-c", ADDED_MEMORY, folder])
        measure.figures["memory added by reading every file (MiB)"] = float(added)
