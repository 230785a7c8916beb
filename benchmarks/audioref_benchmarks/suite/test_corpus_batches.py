"""An epoch from FLAC files to padded log-mel batches with two workers, beside a plain DataLoader and three libraries.

Every contender gives padded waves, their 80-band log-mels of 25 ms every 10 ms, and lengths. Starting the workers is
part of the time. Making Lhotse's manifest and WebDataset's shards is not.
"""

import io
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest
import soundfile as sf
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import audioref
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.corpus import DESCRIPTION, RATE, corpus
from audioref_benchmarks.suite.shared import peer, role_of

pytestmark = pytest.mark.kind("loader")
# Gives an epoch of batches, each of which begins with its waves (B, n).
Epoch = Callable[[], Iterable[Any]]

WORKERS = 2
FRAMING: dict[str, Any] = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 80}


class PlainFiles(torch.utils.data.Dataset[tuple[Tensor, Tensor]]):
    """soundfile and torchaudio, as most training code has them."""

    def __init__(self, paths: list[str]) -> None:
        self.paths, self.mel = paths, peer("torchaudio.transforms").MelSpectrogram(RATE, **FRAMING)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.load(self.paths[index])

    def load(self, file: str | io.BytesIO) -> tuple[Tensor, Tensor]:
        wave = torch.from_numpy(sf.read(file, dtype="float32")[0])
        return wave, (self.mel(wave) + 1e-5).log().T


def pad(items: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, ...]:
    waves, mels = (list(column) for column in zip(*items, strict=True))
    lengths = torch.tensor([len(wave) for wave in waves])
    return pad_sequence(waves, batch_first=True), pad_sequence(mels, batch_first=True), lengths


def with_audioref(paths: list[str], batch_size: int) -> Epoch:
    dataset = audioref.MelDataset(paths, RATE, features=audioref.LogMel(RATE, **FRAMING))
    loader = audioref.build_dataloader(dataset, batch_size=batch_size, num_workers=WORKERS, pin_memory=False)
    return lambda: loader


def with_dataloader(paths: list[str], batch_size: int) -> Epoch:
    loader = DataLoader(PlainFiles(paths), batch_size, shuffle=True, num_workers=WORKERS, collate_fn=pad)
    return lambda: loader


def with_lhotse(paths: list[str], batch_size: int) -> Epoch:
    lhotse, datasets = peer("lhotse"), peer("lhotse.dataset")
    cuts = lhotse.CutSet.from_cuts(lhotse.Recording.from_file(path).to_cut() for path in paths)
    extract = datasets.OnTheFlyFeatures(lhotse.Fbank(), return_audio=True)

    class Cuts(torch.utils.data.Dataset[Any]):
        def __getitem__(self, batch: Any) -> tuple[Tensor, ...]:
            mels, _, waves, lengths = extract(batch)
            return waves, mels, lengths

    sampler = datasets.SimpleCutSampler(cuts, max_cuts=batch_size, shuffle=True)
    loader = DataLoader(Cuts(), sampler=sampler, batch_size=None, num_workers=WORKERS)
    return lambda: loader


def with_webdataset(paths: list[str], batch_size: int) -> Epoch:
    webdataset, plain = peer("webdataset"), PlainFiles(paths)
    shards = [str(Path(paths[0]).with_name(f"{worker}.tar")) for worker in range(WORKERS)]
    for worker, shard in enumerate(shards):
        with tarfile.open(shard, "w") as archive:
            for path in paths[worker::WORKERS]:
                archive.add(path, Path(path).name)
    files = webdataset.WebDataset(shards, shardshuffle=False).shuffle(100)
    batches = files.map(lambda sample: plain.load(io.BytesIO(sample["flac"]))).batched(batch_size, pad)
    loader = DataLoader(batches, batch_size=None, num_workers=WORKERS)
    return lambda: loader


def with_spdl(paths: list[str], batch_size: int) -> Epoch:
    """Its workers are threads, which soundfile and torch let run together."""
    builder, plain = peer("spdl.pipeline").PipelineBuilder, PlainFiles(paths)

    def epoch() -> Iterator[Any]:
        items = builder().add_source(paths).pipe(plain.load, concurrency=WORKERS)
        pipeline = items.aggregate(batch_size).pipe(pad).add_sink(4).build(num_threads=WORKERS)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # as in a DataLoader's worker
        try:
            with pipeline.auto_stop():
                yield from pipeline
        finally:
            torch.set_num_threads(threads)

    return epoch


CONTENDERS = {
    "audioref": with_audioref,
    "torch DataLoader": with_dataloader,
    "Lhotse": with_lhotse,
    "WebDataset": with_webdataset,
    "SPDL": with_spdl,
}


@pytest.mark.parametrize("contender", CONTENDERS)
def test_corpus_to_batches(measure: Measure, contender: str) -> None:
    paths, batch_size = corpus(measure, "FLAC"), 15 if measure.timed else 2
    epoch = CONTENDERS[contender](paths, batch_size)
    row: dict[str, Any] = {
        "group": f"corpus: {DESCRIPTION}",
        "case": f"FLAC to padded log-mel batches, {WORKERS} workers",
    }
    files = measure(
        lambda: sum(len(batch[0]) for batch in epoch()), contender=contender, role=role_of(contender), **row
    )
    assert files == len(paths)
    measure.rate("files per second", files)
