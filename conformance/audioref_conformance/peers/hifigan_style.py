"""The dataset and the loader of a GAN vocoder, written in the manner that HiFi-GAN made common."""

import random
from typing import Any

import scipy.io.wavfile
import torch
import torchaudio
from torch.nn.functional import pad
from torch.utils.data import DataLoader, Dataset, DistributedSampler

import audioref_conformance as ac

_RATE, _SEGMENT, _FFT, _HOP = 22_050, 8192, 1024, 256
_TRAITS: dict[str, Any] = {"sample_rate": _RATE, "features": 0, "audio": 1, "name": 2, "hop_length": _HOP}


class Segments(Dataset[Any]):
    """Random segments of peak-normalised 16-bit mono files, each with a mel of just its length in frames."""

    def __init__(self, paths: list[str]) -> None:
        random.seed(1234)
        self.paths = paths
        self.mel = torchaudio.transforms.MelSpectrogram(_RATE, _FFT, hop_length=_HOP, n_mels=80, power=1, center=False)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor, str]:
        path = self.paths[index]
        rate, samples = scipy.io.wavfile.read(path)
        if rate != _RATE or samples.ndim > 1:
            raise ValueError(f"{path} is not mono at {_RATE} Hz")
        wave = 0.95 * torch.nn.functional.normalize(torch.tensor(samples).float(), p=torch.inf, dim=0)
        start = random.randint(0, max(0, len(wave) - _SEGMENT))
        segment = pad(wave, (0, _SEGMENT))[start : start + _SEGMENT]
        margin = (_FFT - _HOP) // 2
        return self.mel(pad(segment[None], (margin, margin), "reflect")[0]).clamp(1e-5).log(), segment, path


@ac.dataset(**_TRAITS)
def vocoder_segments(paths: list[str]) -> Any:
    return Segments(paths)


@ac.pipeline(**_TRAITS)
def vocoder_batches(paths: list[str], rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    dataset = Segments(paths)
    sampler: Any = DistributedSampler(dataset) if world_size > 1 else None
    return DataLoader(
        dataset, batch_size, shuffle=not sampler, sampler=sampler, num_workers=num_workers, drop_last=True
    )
