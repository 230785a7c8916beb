"""Broken crop collaters: a correct one, and subclasses that each change one step of it."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from audioref_conformance.kinds.data.crop_collater.contract import KIND
from audioref_conformance.kinds.data.crop_collater.driver import Item


class _Plain:
    def __init__(self, max_frames: int | None, hop_size: int) -> None:
        self.max_frames, self.hop_size = max_frames, hop_size

    def check(self, item: Item) -> None:
        if not len(item["wav"]) / self.hop_size == len(item["mel"]) == len(item["pitch"]) == len(item["f0"]):
            raise ValueError(f"{item['item_name']} is misaligned")

    def keeps(self, item: Item) -> bool:
        return len(item["mel"]) >= (self.max_frames or 0)

    def frames(self, item: Item) -> int:
        return self.max_frames or len(item["mel"])

    def start(self, spare: int) -> int:
        return np.random.randint(spare + 1)

    def samples(self, wav: Tensor, start: int, frames: int) -> Tensor:
        return wav[start * self.hop_size : (start + frames) * self.hop_size]

    def contour(self, values: Tensor, start: int, frames: int) -> Tensor:
        return values[start : start + frames]

    def names(self, items: list[Item]) -> list[str]:
        return [item["item_name"] for item in filter(self.keeps, items)]

    def noise(self, wavs: Tensor) -> Tensor:
        return torch.randn_like(wavs)

    def __call__(self, items: list[Item]) -> dict[str, Any]:
        rows = []
        for item in filter(self.keeps, items):
            self.check(item)
            frames = self.frames(item)
            start = self.start(len(item["mel"]) - frames) if self.max_frames else 0
            contours = [self.contour(item[key], start, frames) for key in ("pitch", "f0")]
            rows.append([self.samples(item["wav"], start, frames), item["mel"][start : start + frames], *contours])
        wavs, mels, pitches, f0 = (pad_sequence(list(field), batch_first=True) for field in zip(*rows, strict=True))
        batch = {"wavs": wavs, "mels": mels.transpose(1, 2), "pitches": pitches, "f0": f0}
        return {**batch, "z": self.noise(wavs), "item_name": self.names(items)}


@KIND.fault("length")
class OneSampleShort(_Plain):
    """Gives one sample too few."""

    def samples(self, wav: Tensor, start: int, frames: int) -> Tensor:
        return super().samples(wav, start, frames)[:-1]


@KIND.fault("aligned")
class AudioOneSampleLate(_Plain):
    """Begins the audio one sample after its frame."""

    def samples(self, wav: Tensor, start: int, frames: int) -> Tensor:
        return super().samples(wav.roll(-1), start, frames)


@KIND.fault("aligned")
class StartNotScaledByHop(_Plain):
    """Uses the start frame as the start sample."""

    def samples(self, wav: Tensor, start: int, frames: int) -> Tensor:
        return wav[start : start + frames * self.hop_size]


@KIND.fault("aligned")
class ContoursFromTheBeginning(_Plain):
    """Takes pitch and f0 from the item's beginning, wherever the crop lies."""

    def contour(self, values: Tensor, start: int, frames: int) -> Tensor:
        return values[:frames]


@KIND.fault("all_starts")
class LastStartNeverDrawn(_Plain):
    """Draws the start with an exclusive upper bound, so the last frame is never trained on."""

    def start(self, spare: int) -> int:
        return np.random.randint(max(spare, 1))


@KIND.fault("all_starts")
class ReseededOnEachCall(_Plain):
    """Makes a new generator with the same seed for each crop."""

    def start(self, spare: int) -> int:
        return np.random.RandomState(1234).randint(spare + 1)


@KIND.fault("names_paired")
class DroppedNameStays(_Plain):
    """Leaves out a short item but keeps its name."""

    def names(self, items: list[Item]) -> list[str]:
        return [item["item_name"] for item in items]


@KIND.fault("whole_items", whole_items=True)
class EvaluationLosesLastFrame(_Plain):
    """Keeps T − 1 frames of a whole item."""

    def frames(self, item: Item) -> int:
        return self.max_frames or len(item["mel"]) - 1


@KIND.fault("noise")
class UniformNoise(_Plain):
    """Uses `rand` for `randn`."""

    def noise(self, wavs: Tensor) -> Tensor:
        return torch.rand_like(wavs)


@KIND.fault("noise")
class NoiseSharedByRows(_Plain):
    """Gives every row the same noise."""

    def noise(self, wavs: Tensor) -> Tensor:
        return torch.randn_like(wavs[:1]).expand_as(wavs)


@KIND.fault("exact_fit")
class ExactFitDropped(_Plain):
    """Compares an item's frames with `>`, not `>=`."""

    def keeps(self, item: Item) -> bool:
        return len(item["mel"]) > (self.max_frames or 0)


@KIND.fault("rejects_misaligned")
class ShortF0Padded(_Plain):
    """Pads a short f0 with zeros."""

    def check(self, item: Item) -> None:
        item["f0"] = F.pad(item["f0"], (0, len(item["mel"]) - len(item["f0"])))
        super().check(item)


@KIND.fault("rejects_misaligned")
class BareAssertion(_Plain):
    """Refuses a misaligned item with an `assert` that has no message."""

    def check(self, item: Item) -> None:
        assert len(item["wav"]) == len(item["mel"]) * self.hop_size
        super().check(item)


@KIND.fault("quiet_padding", whole_items=True)
class PadsMelsWithZero(_Plain):
    """Pads every field with 0, which is silence for the audio and a loud frame for the log-mel."""
