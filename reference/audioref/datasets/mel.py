"""Datasets of ``(wave, mel)`` pairs: from recordings, and from seeded noise."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch.utils.data import Dataset

from audioref._arguments import check_choice, check_float, check_int, check_positive
from audioref._seeding import seeded_generator
from audioref.features import LogMel

__all__ = ["MelDataset", "PseudoDataset"]

FrontEnd = Callable[[torch.Tensor], torch.Tensor]
Item = tuple[torch.Tensor, torch.Tensor]


class PseudoDataset(Dataset[Item]):
    """Uniform noise in [−1, 1] as float32 ``(wave (n,), mel (80, T))``, for smoke tests and benchmarks.

    An item depends only on the seed and its index.

    Args:
        size: Clips.
        sample_rate: In Hz.
        min_duration: The shortest clip, in seconds.
        max_duration: The longest clip, in seconds.
        seed: Decides lengths and samples.
        features: Maps a wave to its mel. Default: ``LogMel(sample_rate)``.

    Attributes:
        num_samples: Each clip's length.
    """

    def __init__(
        self,
        size: int = 100,
        sample_rate: int = 24_000,
        min_duration: float = 1.0,
        max_duration: float = 30.0,
        *,
        seed: int = 0,
        features: FrontEnd | None = None,
    ) -> None:
        size = check_int("size", size, 0)
        self.sample_rate = check_int("sample_rate", sample_rate, 1)
        shortest = round(check_positive("min_duration", min_duration) * sample_rate)
        longest = round(check_float("max_duration", max_duration, min_duration) * sample_rate)
        self.seed = check_int("seed", seed)
        self.features = _front_end(features, self.sample_rate)
        generator = seeded_generator("pseudo lengths", self.seed)
        self.num_samples: list[int] = torch.randint(shortest, longest + 1, (size,), generator=generator).tolist()

    def __len__(self) -> int:
        return len(self.num_samples)

    def __getitem__(self, index: int) -> Item:
        index = _position(index, len(self))
        wave = torch.empty(self.num_samples[index], dtype=torch.float32)
        wave.uniform_(-1, 1, generator=seeded_generator("pseudo wave", self.seed, index))
        return wave, self.features(wave)


def _front_end(features: FrontEnd | None, sample_rate: int) -> FrontEnd:
    if features is None:
        return LogMel(sample_rate)
    if not callable(features):
        raise TypeError(f"features must be callable, got {features!r}")
    if getattr(features, "sample_rate", sample_rate) != sample_rate:
        raise ValueError(f"features are built for {features.sample_rate} Hz, but sample_rate={sample_rate}")  # type: ignore[attr-defined]
    return features


def _position(index: int, size: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"index {index} is outside a dataset of {size} items")
    return range(size)[index]
