"""Additive noise."""

import numpy as np
import torch
from torch import Tensor

from audioref._arguments import check_float, check_int
from audioref._lengths import Lengths, check_lengths, is_padding
from audioref.features.waves import as_wave


def mix_at_snr(
    speech: Tensor | np.ndarray,
    noise: Tensor | np.ndarray,
    snr_db: float | Tensor,
    lengths: Lengths | None = None,
    *,
    offset: int = 0,
) -> Tensor:
    """``speech`` plus ``noise``, scaled so that ``20·log10(rms(speech) / rms(mixture − speech))`` is ``snr_db``.

    The result is a new tensor in the shape of ``speech``: float64 if that is, and otherwise float32. It is not clipped.
    Where the speech or the part of the noise that is used is all zeros, no gain gives the ratio, and nothing is added.

    Args:
        speech: (..., n). Each row gets its own gain.
        noise: (m,) for all rows, or (..., m). It is cut or repeated to the length of the speech, and measured after.
        snr_db: In decibels: a number, or a tensor (...) with one for each row.
        lengths: (B,) real samples of each item of ``speech`` (B, ..., n). Padding isn't measured, and comes back as 0.
        offset: The sample of the noise to begin with. Past its end, the noise begins again.
    """
    speech, noise = as_wave(speech, "speech"), as_wave(noise, "noise")
    rows, samples = speech.shape[:-1], speech.shape[-1]
    if noise.shape[:-1] not in ((), rows) or noise.shape[-1] == 0:
        raise ValueError(
            f"noise must have at least one sample, in one row or one for each row of speech {tuple(speech.shape)}, "
            f"got shape {tuple(noise.shape)}"
        )
    if noise.device != speech.device:
        raise ValueError(f"speech is on {speech.device}, but noise is on {noise.device}")
    ratio = _amplitude_ratio(snr_db, speech)
    start = check_int("offset", offset, 0) % noise.shape[-1]

    used = _looped(noise, start, samples).to(speech.dtype)
    if lengths is not None:
        padding = is_padding(check_lengths(lengths, speech), samples)
        speech, used = speech.masked_fill(padding, 0), used.masked_fill(padding, 0)
    if samples == 0:
        return speech.clone()
    noise_level = _level(used)
    return speech + used / noise_level.masked_fill(noise_level == 0, torch.inf) * (_level(speech) * ratio)


def _amplitude_ratio(snr_db: float | Tensor, speech: Tensor) -> float | Tensor:
    """The noise's level over the speech's: a number, or (..., 1)."""
    if not isinstance(snr_db, Tensor):
        return 10 ** (-check_float("snr_db", snr_db, -300) / 20)
    if snr_db.shape not in ((), speech.shape[:-1]):
        raise ValueError(
            f"snr_db must be one number, or one for each row of speech {tuple(speech.shape)}, "
            f"got shape {tuple(snr_db.shape)}"
        )
    return 10 ** (-snr_db.to(speech.device, speech.dtype, non_blocking=speech.is_cuda)[..., None] / 20)


def _looped(noise: Tensor, start: int, samples: int) -> Tensor:
    """(..., m) → (..., samples), read from ``start`` and round again as often as needed."""
    if start + samples > noise.shape[-1]:
        noise = noise.tile((start + samples) // noise.shape[-1] + 1)
    return noise[..., start : start + samples]


def _level(waves: Tensor) -> Tensor:
    """(..., n) → (..., 1): the root of the sum of squares, with a gradient of 0 on silence."""
    peak = waves.detach().abs().amax(-1, keepdim=True)
    silent = peak == 0
    # Relative to the peak, the squares of a faint tail don't vanish in float32.
    energy = (waves / peak.masked_fill(silent, 1)).square().sum(-1, keepdim=True)
    return peak * energy.masked_fill(silent, 1).sqrt()
