"""An epoch of each pipeline, from files in the page cache to batches. Starting the workers is part of the time."""

import ctypes
import gc
import itertools
import statistics
import time
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset

import audioref

psutil = pytest.importorskip("psutil")
soundfile = pytest.importorskip("soundfile")
# An epoch is long, and its figures need a process that holds no other loader.
pytestmark = pytest.mark.timed_at_once

BATCH = 16
WORKERS = [0, 1, 2]


class Pipeline(NamedTuple):
    description: str
    dataset: Any
    collater: Any
    seconds_per_item: float


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.5, 0.5, shape)


def clip_pipeline(folder, batches):
    for index in range(4):
        soundfile.write(folder / f"{index}.wav", noise(30 * 48_000, 2), 48_000, "PCM_16")
    rows = 4 * batches * BATCH
    table = {"fn": [f"{row % 4}.wav" for row in range(rows)], "pos": np.linspace(1, 29, rows).tolist()}
    dataset = audioref.ClipDataset(table, folder, 16_000, 2.0, resampler="soxr")
    return Pipeline("clips: 2 s of 48 kHz stereo WAV to 16 kHz", dataset, audioref.collate_skip_none, 2.0)


def mel_pipeline(folder, batches):
    seconds = np.linspace(1, 5, BATCH)
    for index, duration in enumerate(seconds):
        soundfile.write(folder / f"{index}.wav", noise(round(duration * 24_000)), 24_000, "PCM_16")
    dataset = audioref.MelDataset(sorted(folder.glob("*.wav")) * batches, 24_000)
    return Pipeline("mels: whole 24 kHz WAVs of 1–5 s", dataset, audioref.collate, seconds.mean())


def vocoder_pipeline(folder, batches):
    frames, builder = 430, audioref.IndexedDatasetBuilder(folder / "train")
    item = {"mel": noise(frames, 80).astype(np.float32), "wav": noise(frames * 256).astype(np.float16)}
    for index in range(2 * BATCH):
        builder.add_item({**item, "item_name": str(index), "pitch": np.ones(frames, np.int64), "f0": np.ones(frames)})
    builder.finalize()
    np.save(folder / "train_lengths.npy", [frames] * 2 * BATCH)
    store = audioref.VocoderDataset(folder, "train", 20_480, 256)
    dataset = torch.utils.data.ConcatDataset([store] * 2 * batches)
    return Pipeline("vocoder: 0.93 s crops of 5 s stored items", dataset, store.collater, 20_480 / 22_050)


PIPELINES = {"clip": clip_pipeline, "mel": mel_pipeline, "vocoder": vocoder_pipeline}


@pytest.fixture
def pipeline(request, tmp_path, measure):
    return PIPELINES[request.param](tmp_path, batches=16 if measure.timed else 2)


def resident_mib():
    """Of this process and its workers. Proportional sizes count a page that they share once; only Linux has them."""
    processes = [psutil.Process(), *psutil.Process().children()]
    return sum(getattr(info := process.memory_full_info(), "pss", info.uss) for process in processes) / 2**20


def peak_added_mib(loader, batches):
    """The most that an epoch adds, in only eight samples, since each takes longer than a batch."""
    gc.collect()
    # Otherwise glibc serves the epoch from memory that earlier rows freed, and nothing shows.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    before = resident_mib()
    return max(resident_mib() for _ in itertools.islice(loader, 0, None, max(batches // 8, 1))) - before


def time_epoch(measure, pipeline, workers, contender, role, loader):
    waits = []

    def epoch():
        began, batches = time.perf_counter(), iter(loader)
        next(batches)
        waits.append(time.perf_counter() - began)
        return 1 + sum(1 for _ in batches)

    case = f"{pipeline.description}, {workers} worker{'s' * (workers != 1)}"
    batches = measure(epoch, group="loader: one epoch", case=case, contender=contender, role=role, rounds=3)
    assert batches * BATCH == len(pipeline.dataset)
    measure.rate("clips/s", batches * BATCH)
    measure.rate("audio seconds/s", batches * BATCH * pipeline.seconds_per_item)
    measure.figures["first batch (ms)"] = 1000 * statistics.median(waits)
    measure.figures["peak added memory (MiB)"] = peak_added_mib(loader, batches)


@pytest.mark.parametrize(("contender", "role"), [("audioref", "reference"), ("torch DataLoader", "peer")])
@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("pipeline", PIPELINES, indirect=True)
def test_epoch(measure, pipeline, workers, contender, role):
    """Both read the reference's datasets with its collaters, so the gap is the cost of exact resumption."""
    options = {"batch_size": BATCH, "num_workers": workers, "collate_fn": pipeline.collater, "pin_memory": False}
    if role == "reference":
        loader = audioref.build_dataloader(pipeline.dataset, **options)
    else:
        loader = DataLoader(pipeline.dataset, shuffle=True, prefetch_factor=16 if workers else None, **options)
    time_epoch(measure, pipeline, workers, contender, role, loader)


class ClipsAlone(Dataset):
    def __init__(self, clips):
        self.clips = clips

    def __len__(self):
        return len(self.clips)

    def __getitem__(self, index):
        return self.clips[index][0]


@pytest.mark.subjects("loader")
@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize(("pipeline", "items"), [("clip", "tensor"), ("mel", "wave_mel")], indirect=["pipeline"])
def test_epoch_of_subject(measure, pipeline, items, workers, subject):
    traits = subject.traits
    if traits["items"] != items or traits["batch_size"] not in (None, BATCH) or traits["process_group"]:
        pytest.skip("the subject takes other items or settings")
    dataset = ClipsAlone(pipeline.dataset) if items == "tensor" else pipeline.dataset
    time_epoch(measure, pipeline, workers, subject.name, "subject", subject(dataset, 0, 1, BATCH, workers))


@pytest.mark.cuda
@pytest.mark.parametrize(("contender", "role"), [("audioref, pinned", "reference"), ("audioref, not pinned", "peer")])
@pytest.mark.parametrize("pipeline", ["mel"], indirect=True)
def test_epoch_copied_to_the_gpu(measure, pipeline, contender, role):
    loader = audioref.build_dataloader(
        pipeline.dataset, batch_size=BATCH, num_workers=2, persistent_workers=True, pin_memory=role == "reference"
    )

    def epoch():
        batches = ([field.to("cuda", non_blocking=True) for field in batch] for batch in loader)
        return sum(len(waves) for waves, *_ in batches)

    row = {"group": "loader: one epoch, copied to the GPU", "case": f"{pipeline.description}, 2 kept workers"}
    assert measure(epoch, contender=contender, role=role, device="cuda", rounds=3, **row) == len(pipeline.dataset)
    measure.rate("clips/s", len(pipeline.dataset))
