"""Waveforms made ready for the STFT."""

import math

import numpy as np
import torch

from audioref._lengths import is_padding


def as_wave(wave: torch.Tensor | np.ndarray, name: str = "wave") -> torch.Tensor:
    """``wave`` (..., n) as a float32 or float64 tensor. Narrower floats can't hold a power spectrum and are widened."""
    if isinstance(wave, np.ndarray):
        if wave.dtype.kind == "f":
            # torch takes neither negative strides nor foreign byte order, and warns of read-only memory.
            wave = torch.from_numpy(np.require(wave, "f8" if wave.itemsize >= 8 else "f4", ["C", "W"]))
    elif not isinstance(wave, torch.Tensor):
        raise TypeError(f"{name} must be a tensor or a NumPy array, got {type(wave).__name__}")
    if not (isinstance(wave, torch.Tensor) and wave.is_floating_point()):
        raise TypeError(f"{name} must hold floats, with integer samples scaled to [-1, 1], got {wave.dtype}")
    if wave.ndim == 0:
        raise ValueError(f"{name} must have shape (..., samples), got a scalar")
    return wave if wave.dtype == torch.float64 else wave.float()


def as_rows(waves: torch.Tensor, lengths: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Waves (B, ..., n) and lengths (B, 1, ..., 1) → (rows, n) and (rows, 1), with a row for each channel."""
    *batch, samples = waves.shape
    rows = waves.reshape(math.prod(batch), samples)
    return rows, None if lengths is None else lengths.expand(*batch, 1).reshape(-1, 1)


def pad_ends(waves: torch.Tensor, width: int, mode: str, lengths: torch.Tensor | None = None) -> torch.Tensor:
    """(B, n) → (B, n + 2·width). Unlike torch's, this reflection bounces as often as a short clip needs.

    With ``lengths`` (B, 1), each clip is padded at its own end, and zeros follow.
    """
    samples = waves.shape[1]
    if lengths is not None:
        waves = waves.masked_fill(is_padding(lengths, samples), 0)
    if mode == "constant" or samples == 0:
        return torch.nn.functional.pad(waves, (width, width))
    if lengths is not None:
        return _reflect_each(waves, width, lengths)
    if samples > width:
        return torch.cat([waves[:, 1 : width + 1].flip(1), waves, waves[:, samples - 1 - width : -1].flip(1)], dim=1)
    positions = torch.arange(-width, samples + width, device=waves.device)
    return waves[:, _bounce(positions, max(2 * (samples - 1), 1))]


def _reflect_each(waves: torch.Tensor, width: int, lengths: torch.Tensor) -> torch.Tensor:
    steps = torch.arange(width, device=waves.device)
    periods = (2 * (lengths - 1)).clamp(min=1)
    before = waves.gather(1, _bounce(width - steps, periods))
    after = waves.gather(1, _bounce(lengths + steps, periods))
    return torch.cat([before, waves, torch.zeros_like(after)], dim=1).scatter(1, width + lengths + steps, after)


def _bounce(positions: torch.Tensor, period: torch.Tensor | int) -> torch.Tensor:
    """The sample found at each position of a clip that is played forth and back, every ``period`` samples."""
    phase = positions % period
    return torch.minimum(phase, period - phase)
