"""Inputs like real ones. Fast paths can hang on the data: noise has no offset, no silence and no near ties."""

import numpy as np
import torch
from torch import Tensor


def speech(clips: int, samples: int, rate: int, seed: int = 0) -> Tensor:
    """Float32 (clips, samples): syllables of harmonics over faint noise and an offset, ending in digital silence."""
    rng, seconds = np.random.default_rng(seed), np.arange(samples) / rate
    pitch = rng.uniform(90, 250, (clips, 1)) * (1 + 0.1 * np.sin(2 * np.pi * seconds))
    phase = 2 * np.pi * np.cumsum(pitch, 1) / rate
    sawtooth = (phase / np.pi) % 2 - 1
    syllables = np.sin(2 * np.pi * (3 * seconds + rng.random((clips, 1)))).clip(0) ** 2
    waves = 0.2 * syllables * sawtooth + 0.01 + 1e-3 * rng.standard_normal((clips, samples))
    waves[:, samples - samples // 8 :] = 0
    return torch.from_numpy(waves).float()


def noise_codes(count: int, size: int, dim: int, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Rows (count, dim) and codes (size, dim), all standard normal."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(count, dim, generator=generator), torch.randn(size, dim, generator=generator)


def trained_codes(count: int, size: int, dim: int, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Rows (count, dim) and codes (size, dim) as training leaves them.

    The codes crowd in clusters, off the origin, with most of their variance on a few axes. Some are used far more than
    others, and a fifth of the rows are the one vector of silence. ``seed`` changes only the rows.
    """
    generator = torch.Generator().manual_seed(0)
    axes = torch.arange(1, dim + 1) ** -0.5
    clusters = torch.randn(32, dim, generator=generator)
    codes = (clusters[torch.arange(size) % 32] + 0.2 * torch.randn(size, dim, generator=generator)) * axes + 3
    generator.manual_seed(seed + 1)
    used = torch.multinomial(1 / torch.arange(10.0, size + 10), count, replacement=True, generator=generator)
    rows = codes[used] + 0.15 * torch.randn(count, dim, generator=generator) * axes
    rows[::5] = codes[0] + 0.01
    return rows, codes


def nearest_in_float64(rows: Tensor, codes: Tensor) -> Tensor:
    """The index (N,) of the nearest of ``codes`` (K, D) to each of ``rows`` (N, D), found without the reference."""
    centre = codes.double().mean(0)
    centred = codes.double() - centre
    return torch.cat([torch.cdist(block.double() - centre, centred).argmin(1) for block in rows.split(1024)])
