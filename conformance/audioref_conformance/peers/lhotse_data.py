"""Lhotse's speech recognition dataset, with features made on the fly, alone and behind its bucketing sampler."""

from typing import Any

import lhotse
from lhotse.dataset import DynamicBucketingSampler, K2SpeechRecognitionDataset, OnTheFlyFeatures
from lhotse.dataset.unsupervised import UnsupervisedWaveformDataset
from torch.utils.data import DataLoader, Dataset

import audioref_conformance as ac

_RATE = 16_000


def _cuts(paths: list[str]) -> lhotse.CutSet:
    recordings = [lhotse.Recording.from_file(path) for path in paths]
    return lhotse.CutSet.from_cuts(
        lhotse.MonoCut(each.id, 0, each.duration, 0, [_supervision(each)], recording=each).resample(_RATE)
        for each in recordings
    )


def _supervision(recording: lhotse.Recording) -> lhotse.SupervisionSegment:
    return lhotse.SupervisionSegment(recording.id, recording.id, 0, recording.duration, text="hello")


class _OneCutAtATime(Dataset[Any]):
    """Lhotse's datasets are indexed by a set of cuts, which its samplers make."""

    def __init__(self, cuts: lhotse.CutSet) -> None:
        self.cuts = list(cuts)
        self.features = K2SpeechRecognitionDataset(return_cuts=True, input_strategy=OnTheFlyFeatures(lhotse.Fbank()))

    def __len__(self) -> int:
        return len(self.cuts)

    def __getitem__(self, index: int) -> dict[str, Any]:
        cut = self.cuts[index]
        return {**self.features[lhotse.CutSet.from_cuts([cut])], "audio": cut.load_audio()}


@ac.dataset(
    sample_rate=_RATE,
    audio="audio",
    name=("supervisions", "cut", 0, "id"),
    features="inputs",
    hop_length=160,
    features_layout="TC",
    shortest=0.1,
)
def lhotse_dataset(paths: list[str]) -> Any:
    return _OneCutAtATime(_cuts(paths))


@ac.pipeline(
    sample_rate=_RATE,
    audio="audio",
    name=lambda batch: [cut.id for cut in batch["cuts"]],
    lengths="audio_lens",
    seconds=2.5,
)
def lhotse_pipeline(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    options = {"max_duration": 2.5 * batch_size, "num_buckets": 2, "shuffle": True}
    sampler = DynamicBucketingSampler(_cuts(paths), world_size=world_size, rank=rank, **options)
    return DataLoader(UnsupervisedWaveformDataset(), sampler=sampler, batch_size=None, num_workers=num_workers)
