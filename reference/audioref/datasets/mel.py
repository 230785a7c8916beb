"""Datasets of ``(wave, mel)`` pairs: from recordings, and from seeded noise."""

import warnings
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
import torch
from torch.utils.data import Dataset

from audioref._arguments import check_choice, check_float, check_int, check_positive
from audioref._seeding import seeded_generator
from audioref.datasets.file_lists import PathLike, list_recordings
from audioref.features import LogMel

__all__ = ["MelDataset", "PseudoDataset"]

FrontEnd = Callable[[torch.Tensor], torch.Tensor]
Item = tuple[torch.Tensor, torch.Tensor]


class MelDataset(Dataset[Item | None]):
    """Whole recordings as float32 ``(wave (n,), mel (80, T))``. A file is first opened when its item is asked for.

    Args:
        source: A folder, which is searched at any depth; a list file with one recording a line, where anything after
            a ``|`` or a tab is ignored; one recording; or an iterable of paths.
        sample_rate: The rate that every recording is brought to, in Hz.
        audio_root: Where relative paths begin. Default: a list file's folder, or else the working directory.
        features: Maps a wave to its mel. Default: ``LogMel(sample_rate)``.
        channel: A channel's index, or ``"mean"``. Default: 0, and an error if the sound is only on another.
        resampler: ``"soxr"`` or ``"fft"``.
        on_error: ``"raise"``, or ``"skip"`` to warn and give None for a file that can't be read.
        encoding: A list file's encoding, if it isn't UTF-8, UTF-16 or UTF-32.

    Attributes:
        paths: Each item's file.
    """

    def __init__(
        self,
        source: PathLike | Iterable[PathLike],
        sample_rate: int = 24_000,
        *,
        audio_root: PathLike | None = None,
        features: FrontEnd | None = None,
        channel: int | Literal["mean"] | None = None,
        resampler: Literal["fft", "soxr"] = "soxr",
        on_error: Literal["raise", "skip"] = "raise",
        encoding: str | None = None,
    ) -> None:
        self.sample_rate = check_int("sample_rate", sample_rate, 1)
        self.features = _front_end(features, self.sample_rate)
        self.channel = channel if channel is None or channel == "mean" else check_int("channel", channel, 0)
        self.resampler = check_choice("resampler", resampler, ["fft", "soxr"])
        self.on_error = check_choice("on_error", on_error, ["raise", "skip"])
        self.paths = list_recordings(source, audio_root, encoding)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Item | None:
        from audioref.datasets.audio import read_recording  # PseudoDataset must not need an audio decoder

        index = _position(index, len(self))
        path = self.paths[index]
        try:
            samples = read_recording(path, self.sample_rate, channel=self.channel, resampler=self.resampler)
            if not np.isfinite(samples).all():
                raise ValueError(f"{path} holds NaN or infinite samples")
        except (OSError, ValueError) as error:
            if self.on_error == "raise":
                error_type = type(error) if isinstance(error, OSError) else ValueError
                raise error_type(f"item {index}: {error}") from error
            warnings.warn(f"skipping item {index}: {error}", stacklevel=2)
            return None
        wave = torch.from_numpy(samples)
        return wave, self.features(wave)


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
    if (built_for := getattr(features, "sample_rate", sample_rate)) != sample_rate:
        raise ValueError(f"features are built for {built_for} Hz, but sample_rate={sample_rate}")
    return features


def _position(index: int, size: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"index {index} is outside a dataset of {size} items")
    return range(size)[index]
