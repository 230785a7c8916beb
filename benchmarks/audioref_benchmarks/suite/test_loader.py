"""An epoch of each pipeline, from files in the page cache to batches. Starting the workers is part of the time."""

import ctypes
import gc
import itertools
import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import pytest
import soundfile
import torch
from torch.utils.data import DataLoader

import audioref
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.shared import on_cuda, role_of
from audioref_conformance.report.pages.verdicts import counted

pytestmark = pytest.mark.kind("loader")

BATCH = 16
WORKERS = [0, 2]


class Pipeline(NamedTuple):
    description: str
    dataset: Any
    collater: Any
    seconds_per_item: float


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.5, 0.5, shape)


def clip_pipeline(folder: Path, batches: int) -> Pipeline:
    for index in range(4):
        soundfile.write(folder / f"{index}.wav", noise(30 * 48_000, 2), 48_000, "PCM_16")
    rows = 4 * batches * BATCH
    table = {"fn": [f"{row % 4}.wav" for row in range(rows)], "pos": np.linspace(1, 29, rows).tolist()}
    dataset = audioref.ClipDataset(table, folder, 16_000, 2.0, resampler="soxr")
    return Pipeline("clips: 2 s of 48 kHz stereo WAV to 16 kHz", dataset, audioref.collate_skip_none, 2.0)


def mel_pipeline(folder: Path, batches: int) -> Pipeline:
    seconds = np.linspace(1, 5, BATCH)
    for index, duration in enumerate(seconds):
        soundfile.write(folder / f"{index}.wav", noise(round(duration * 24_000)), 24_000, "PCM_16")
    dataset = audioref.MelDataset(sorted(folder.glob("*.wav")) * batches, 24_000)
    return Pipeline("mels: whole 24 kHz WAVs of 1–5 s", dataset, audioref.collate, seconds.mean())


def vocoder_pipeline(folder: Path, batches: int) -> Pipeline:
    frames, builder = 430, audioref.IndexedDatasetBuilder(folder / "train")
    item = {"mel": noise(frames, 80).astype(np.float32), "wav": noise(frames * 256).astype(np.float16)}
    for index in range(2 * BATCH):
        builder.add_item({**item, "item_name": str(index), "pitch": np.ones(frames, np.int64), "f0": np.ones(frames)})
    builder.finalize()
    np.save(folder / "train_lengths.npy", [frames] * 2 * BATCH)
    store = audioref.VocoderDataset(folder, "train", 20_480, 256)
    dataset: Any = torch.utils.data.ConcatDataset([store] * 2 * batches)
    return Pipeline("vocoder: 0.93 s crops of 5 s stored items", dataset, store.collater, 20_480 / 22_050)


PIPELINES = {"clip": clip_pipeline, "mel": mel_pipeline, "vocoder": vocoder_pipeline}


def make_pipeline(measure: Measure, name: str) -> Pipeline:
    return PIPELINES[name](Path(tempfile.mkdtemp(dir=measure.settings.scratch)), 16 if measure.timed else 1)


def resident_mib() -> float:
    """Of this process and its workers. Proportional sizes count a page that they share once; only Linux has them."""
    sizes = [process.memory_full_info() for process in (psutil.Process(), *psutil.Process().children())]
    return sum(getattr(size, "pss", size.uss) for size in sizes) / 2**20


def peak_added_mib(loader: Iterable[Any], batches: int) -> float:
    """The most that an epoch adds, in only eight samples, since each takes longer than a batch."""
    gc.collect()
    # Otherwise glibc serves the epoch from memory that earlier rows freed, and nothing shows.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    before = resident_mib()
    return max(resident_mib() for _ in itertools.islice(loader, 0, None, max(batches // 8, 1))) - before


@pytest.mark.parametrize("contender", ["audioref", "torch DataLoader"])
@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("name", PIPELINES)
def test_epoch(measure: Measure, name: str, workers: int, contender: str) -> None:
    """Both read the reference's datasets with its collaters, so the gap is the cost of exact resumption."""
    pipeline, waits = make_pipeline(measure, name), []
    options = {"batch_size": BATCH, "num_workers": workers, "collate_fn": pipeline.collater, "pin_memory": False}
    loader: Iterable[Any]
    if contender == "audioref":
        loader = audioref.build_dataloader(pipeline.dataset, **options)
    else:
        loader = DataLoader(pipeline.dataset, shuffle=True, prefetch_factor=16 if workers else None, **options)

    def epoch() -> int:
        began, batches = time.perf_counter(), iter(loader)
        next(batches)
        waits.append(time.perf_counter() - began)
        return 1 + sum(1 for _ in batches)

    # An epoch is long, and its memory needs a process that holds no other loader, so it is timed at once.
    case = f"{pipeline.description}, {counted(workers, 'worker')}"
    batches = measure(
        epoch, group="loader: one epoch", case=case, contender=contender, role=role_of(contender), rounds=3
    )
    assert batches * BATCH == len(pipeline.dataset)
    measure.rate("clips/s", batches * BATCH)
    measure.rate("audio seconds/s", batches * BATCH * pipeline.seconds_per_item)
    measure.figures["first batch (ms)"] = 1000 * statistics.median(waits)
    measure.figures["peak added memory (MiB)"] = peak_added_mib(loader, batches)


@on_cuda
@pytest.mark.parametrize(("contender", "role"), [("audioref, pinned", "reference"), ("audioref, not pinned", "peer")])
def test_epoch_copied_to_the_gpu(measure: Measure, device: str, contender: str, role: str) -> None:
    pipeline = make_pipeline(measure, "mel")
    loader = audioref.build_dataloader(
        pipeline.dataset, batch_size=BATCH, num_workers=2, persistent_workers=True, pin_memory=role == "reference"
    )

    def epoch() -> int:
        batches = ([field.to(device, non_blocking=True) for field in batch] for batch in loader)
        return sum(len(waves) for waves, *_ in batches)

    group, case = "loader: one epoch, copied to the GPU", f"{pipeline.description}, 2 kept workers"
    clips = measure(epoch, group=group, case=case, contender=contender, role=role, device=device, rounds=3)
    assert clips == len(pipeline.dataset)
    measure.rate("clips/s", clips)
