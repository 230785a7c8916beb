"""Broken pipelines."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from audioref_conformance.kinds.data.file_items.plain import HOP, RATE, TRAITS, PlainDataset, log_spectrogram
from audioref_conformance.kinds.data.pipeline.contract import KIND
from audioref_conformance.kinds.data.training_loop.faults import FAULTS, torch_loader


class RandomCrops(PlainDataset):
    """Sound: Python's generator places its crops, and NumPy's sets their gain."""

    def start(self, index: int, room: int) -> int:
        return random.randint(0, room)

    def resample(self, wave: np.ndarray, rate: int) -> np.ndarray:
        return super().resample(wave, rate) * 0.1 ** np.random.random()

    def frames(self, wave: np.ndarray, start: int) -> torch.Tensor:
        return torch.zeros(0)


def over_random_crops(build: Callable[..., Any]) -> Callable[..., Any]:
    """A loader's adapter as a pipeline's."""

    def adapter(paths: list[str], *layout: int) -> Any:
        return build(RandomCrops(paths), *layout)

    adapter.__name__, adapter.__doc__ = build.__name__, build.__doc__
    return adapter


for _fault in (each for each in FAULTS if each.in_pipelines):
    # A pipeline shows by itself that it repeats files.
    _traits = {name: value for name, value in _fault.traits.items() if name != "repeats"}
    KIND.fault(*_fault.catches, **TRAITS, **_traits)(over_random_crops(_fault.build))


class _FirstHalf(RandomCrops):
    def start(self, index: int, room: int) -> int:
        return random.randint(0, room // 2)


@KIND.fault("crops_reach_both_ends", **TRAITS)
def room_counted_at_half_the_rate(paths: list[str], *layout: int) -> Any:
    """Draws its crops' starts from half of the room."""
    return torch_loader(_FirstHalf(paths), *layout)


def _with_noise(items: list[dict[str, Any]], ratios: list[float]) -> dict[str, Any]:
    waves = torch.stack([torch.from_numpy(item["wave"]) for item in items])
    noise = torch.randn_like(waves) * waves.std(1, keepdim=True) / 10 ** (torch.tensor(ratios)[:, None] / 20)
    return {"name": [item["name"] for item in items], "wave": waves + noise}


@KIND.fault("distinct_rows", **TRAITS)
def one_noise_level_for_a_batch(paths: list[str], *layout: int) -> Any:
    """Draws a signal-to-noise ratio once for all the rows."""
    return torch_loader(
        RandomCrops(paths), *layout, collate_fn=lambda items: _with_noise(items, [random.uniform(5, 25)])
    )


@KIND.fault("draws_ignore_place", **TRAITS)
def noise_levels_drawn_anew(paths: list[str], *layout: int) -> Any:
    """Draws the ratios of each batch from a new generator with the same seed."""

    def collate(items: list[dict[str, Any]]) -> dict[str, Any]:
        return _with_noise(items, np.random.default_rng(0).uniform(5, 25, len(items)).tolist())

    return torch_loader(RandomCrops(paths), *layout, collate_fn=collate)


class _MaskedFrames(PlainDataset):
    def __getitem__(self, index: int) -> Any:
        item = super().__getitem__(index)
        item["frames"][random.randrange(200) :][:20] = 0
        return item["frames"], item["name"]


@KIND.fault("distinct_ranks", sample_rate=RATE, seconds=1.5, global_seed="shared")
def ranks_mask_alike(paths: list[str], *layout: int) -> Any:
    """Gives only masked frames and names, in a script that seeds every rank alike."""
    return torch_loader(_MaskedFrames(paths), *layout)


class _Whole(PlainDataset):
    def __getitem__(self, index: int) -> dict[str, Any]:
        wave, rate = self.decode(index)
        return {"name": self.paths[index], "wave": torch.from_numpy(self.resample(wave, rate)), "in_file": len(wave)}


def _sort_only_the_waves(items: list[dict[str, Any]]) -> dict[str, Any]:
    waves = sorted((item["wave"] for item in items), key=len, reverse=True)
    return {"name": [item["name"] for item in items], "wave": pad_sequence(waves, batch_first=True)}


@KIND.fault("rows_paired", **TRAITS)
def names_left_unsorted(paths: list[str], *layout: int) -> Any:
    """Sorts a batch's waves by length, but not its names."""
    return torch_loader(_Whole(paths), *layout, collate_fn=_sort_only_the_waves)


def _pad(items: list[dict[str, Any]]) -> dict[str, Any]:
    waves = pad_sequence([item["wave"] for item in items], batch_first=True)
    lengths = {"in_file": [item["in_file"] for item in items], "padded": [len(wave) for wave in waves]}
    return {"name": [item["name"] for item in items], "wave": waves, **lengths}


@KIND.fault("lengths", lengths="padded", **TRAITS)
def lengths_after_padding(paths: list[str], *layout: int) -> Any:
    """Measures the rows once they are padded."""
    return torch_loader(_Whole(paths), *layout, collate_fn=_pad)


@KIND.fault("lengths", lengths="in_file", **TRAITS)
def lengths_before_resampling(paths: list[str], *layout: int) -> Any:
    """Takes the lengths from the files' headers."""
    return torch_loader(_Whole(paths), *layout, collate_fn=_pad)


def _pad_frames(items: list[dict[str, Any]]) -> tuple[torch.Tensor, list[int]]:
    frames = pad_sequence([log_spectrogram(item["wave"].numpy()).T for item in items], batch_first=True)
    return frames, [len(row) for row in frames]


@KIND.fault("lengths", sample_rate=RATE, seconds=5, features=0, hop_length=HOP, features_layout="TC", lengths=1)
def frames_counted_after_padding(paths: list[str], *layout: int) -> Any:
    """Gives no audio, and measures the frames once they are padded."""
    return torch_loader(_Whole(paths), *layout, collate_fn=_pad_frames)
