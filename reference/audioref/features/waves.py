"""Waveforms made ready for the STFT."""

import numpy as np
import torch


def as_wave(wave: torch.Tensor | np.ndarray) -> torch.Tensor:
    """``wave`` (..., n) as a float32 or float64 tensor. Narrower floats can't hold a power spectrum and are widened."""
    if isinstance(wave, np.ndarray):
        if wave.dtype.kind == "f":
            # torch takes neither negative strides nor foreign byte order, and warns of read-only memory.
            wave = torch.from_numpy(np.require(wave, "f8" if wave.itemsize >= 8 else "f4", ["C", "W"]))
    elif not isinstance(wave, torch.Tensor):
        raise TypeError(f"wave must be a tensor or a NumPy array, got {type(wave).__name__}")
    if not (isinstance(wave, torch.Tensor) and wave.is_floating_point()):
        raise TypeError(f"wave must hold floats, with integer samples scaled to [-1, 1], got {wave.dtype}")
    if wave.ndim == 0:
        raise ValueError("wave must have shape (..., samples), got a scalar")
    return wave if wave.dtype == torch.float64 else wave.float()


def pad_ends(waves: torch.Tensor, width: int, mode: str) -> torch.Tensor:
    """(B, n) → (B, n + 2·width). Unlike torch's, this reflection bounces as often as a short clip needs."""
    samples = waves.shape[1]
    if mode == "constant" or samples == 0:
        return torch.nn.functional.pad(waves, (width, width))
    if samples > width:
        return torch.cat([waves[:, 1 : width + 1].flip(1), waves, waves[:, samples - 1 - width : -1].flip(1)], dim=1)
    period = max(2 * (samples - 1), 1)
    phase = torch.arange(-width, samples + width, device=waves.device) % period
    return waves[:, torch.minimum(phase, period - phase)]
