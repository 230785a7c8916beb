"""Estimates and targets of each sort that a loss may take. Time is their second axis: (B, T) or (B, T, D)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from audioref_conformance.kinds.signal.audio_loss.traits import AudioLossTraits
from audioref_conformance.laws.rounding import gaussian

# Events and weights repeat at this period, so that every item has as many for its length.
_PERIOD = 4


def voices(seed: int, rows: int, length: int) -> Tensor:
    """(rows, length) at an RMS of 0.1: harmonics in syllables, over noise that leaves no band empty."""
    time = torch.arange(length, dtype=torch.float64) / 16000
    draws = torch.rand(2, rows, 1, generator=torch.Generator().manual_seed(seed))
    phase = 2 * torch.pi * (100 + 150 * draws[0]) * (time + 0.01 * torch.sin(9 * time))
    harmonics = torch.stack([torch.sin(number * phase) / number for number in range(1, 6)]).sum(0)
    syllables = 1.2 + torch.sin(2 * torch.pi * ((3 + 3 * draws[1]) * time + draws[0]))
    waves = (harmonics.float() + 0.2 * gaussian(seed + 100, rows, length)) * syllables.float()
    return 0.1 * waves / waves.square().mean(1, keepdim=True).sqrt()


def noisy(values: Tensor, snr_db: float) -> Tensor:
    """Each row with white noise ``snr_db`` below its own level."""
    level = values.square().mean(tuple(range(1, values.ndim)), keepdim=True).sqrt()
    return values + gaussian(7, *values.shape) * level * 10 ** (-snr_db / 20)


def make_pair(
    traits: AudioLossTraits, rows: int, length: int, snr_db: float, labels: int | None = None
) -> tuple[Tensor, Tensor]:
    """An estimate that misses by ``snr_db``, and its target. A transcript has ``labels``, or one in 8 frames."""
    shape = (rows, length) if traits.axes == "BT" else (rows, length, traits.width)
    if traits.takes == "waves":
        target = voices(0, rows, length)
        return noisy(target, snr_db), target
    if traits.takes in ("frames", "conditions"):
        # Between 0 and 1, so that they also serve as magnitudes and as masks.
        values = gaussian(0, *shape)
        return noisy(values, snr_db).sigmoid(), values.sigmoid()
    if traits.takes == "scores":
        # Inside the margins of a hinge.
        real = 0.2 + 0.2 * gaussian(0, *shape)
        return noisy(real, snr_db) - 0.4, real
    if traits.takes == "events":
        places = torch.stack(torch.meshgrid(*map(torch.arange, shape), indexing="ij")).sum(0)
        events = (places % _PERIOD == 0).float()
        if len(shape) == 3 and traits.width >= 3:  # Rows also differ in their classes, for losses that pool time.
            events *= places[:, :1] % 3 > 0
        return noisy(4 * events - 2, snr_db), events
    count = length if traits.takes == "classes" else labels or length // 8
    classes = _classes(traits, rows, count)
    aligned = classes[:, torch.arange(length) * count // length]
    return noisy(4 * F.one_hot(aligned, traits.width).float() - 2, snr_db), classes


def without_first_event_class(traits: AudioLossTraits, estimate: Tensor, events: Tensor) -> tuple[Tensor, Tensor]:
    """A pair from ``make_pair`` whose first row lacks a class of events, and so has other labels as a whole clip.

    If that would leave it none, and the subject takes no such item, its first event stays.
    """
    fewer = events.clone()
    start = int(not traits.silence and events[0, 0].numel() == 1)
    fewer.view(*events.shape[:2], -1)[0, start:, 0] = 0
    return estimate + 4 * (fewer - events), fewer


def _classes(traits: AudioLossTraits, rows: int, count: int) -> Tensor:
    """Neighbours and rows differ. Transcripts leave out the first class and the last, either of which may be blank."""
    spared = traits.takes == "transcripts"
    choices = traits.width - 2 * spared
    steps = torch.randint(1, choices, (rows, count), generator=torch.Generator().manual_seed(0))
    return (steps.cumsum(1) + torch.arange(rows)[:, None]) % choices + spared


def usual_weights(target: Tensor, lengths: Tensor) -> Tensor:
    """Of the target's shape: from 0.5 to 1.5 along time, and 0 on padding."""
    time = torch.arange(target.shape[1])
    weights = (0.5 + time // _PERIOD % 3 / 2) * (time < lengths[:, None])
    return weights.view(*weights.shape, *[1] * (target.ndim - 2)).expand(target.shape).clone()


def by_critic(scores: Tensor) -> list[Tensor]:
    """(B, T) as the scores of three critics, each with its own number."""
    length = scores.shape[1]
    return [part.contiguous() for part in scores.tensor_split([length // 2, length * 5 // 6], 1)]
