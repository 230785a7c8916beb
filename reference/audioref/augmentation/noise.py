"""Additive noise."""

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from audioref._arguments import check_float, check_int
from audioref._lengths import Lengths, check_lengths, is_padding
from audioref.features.waves import as_wave

_BLOCK = 2**16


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
    speech = as_wave(speech, "speech")
    if not (isinstance(noise, (Tensor, np.ndarray)) and noise.ndim):  # torch 2.4 can't compile a union
        raise TypeError(f"noise must be a tensor or a NumPy array of shape (..., samples), got {noise!r:.80}")
    rows, samples = speech.shape[:-1], speech.shape[-1]
    if noise.shape[:-1] not in ((), rows) or noise.shape[-1] == 0:
        raise ValueError(
            f"noise must have at least one sample, in one row or one for each row of speech {tuple(speech.shape)}, "
            f"got shape {tuple(noise.shape)}"
        )
    ratio = _amplitude_ratio(snr_db, speech)
    used = _looped(noise, check_int("offset", offset, 0) % noise.shape[-1], samples).to(speech.dtype)
    if used.device != speech.device:
        raise ValueError(f"speech is on {speech.device}, but noise is on {used.device}")
    if lengths is not None:
        padding = is_padding(check_lengths(lengths, speech), samples)
        speech, used = speech.masked_fill(padding, 0), used.masked_fill(padding, 0)
    if samples == 0:
        return speech.clone()
    if (gain := _gain_at_usual_levels(speech, used)) is not None:
        return torch.addcmul(speech, used, gain * ratio)
    # Relative to its peak, a wave's squares neither vanish nor overflow.
    speech_peak, used = _peak(speech), used / _peak(used)
    speech_level, noise_level = speech_peak * _level(speech / speech_peak), _level(used)
    return torch.addcmul(speech, used, speech_level * ratio / noise_level.masked_fill(noise_level == 0, torch.inf))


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


def _looped(noise: Tensor | np.ndarray, start: int, samples: int) -> Tensor:
    """(..., m) → (..., samples), from ``start`` and round again as often as needed. No other sample is touched."""
    first = as_wave(noise[..., start : start + samples], "noise")
    missing = samples - first.shape[-1]
    if not missing:
        return first
    again = as_wave(noise[..., :missing], "noise")
    if again.shape[-1] < missing:
        again = again.tile(missing // again.shape[-1] + 1)[..., :missing]
    return torch.cat([first, again], -1)


def _gain_at_usual_levels(speech: Tensor, noise: Tensor) -> Tensor | None:
    """(..., 1): the gain for 0 dB, in one pass over each wave. None unless the levels are known to be accurate."""
    if not _can_look_at(speech):
        return None
    speech_level, noise_level = _level(speech), _level(noise)
    levels = [*speech_level.flatten().tolist(), *noise_level.flatten().tolist()]
    return speech_level / noise_level if all(1e-10 < level < 1e10 for level in levels) else None


def _can_look_at(waves: Tensor) -> bool:
    """A GPU would make the host wait, and a recorded graph must hold for every input."""
    return waves.is_cpu and not torch.compiler.is_compiling() and not torch.jit.is_tracing()


def _level(waves: Tensor) -> Tensor:
    """(..., n) → (..., 1): the root of the sum of squares, with a gradient of 0 on silence."""
    if _can_look_at(waves) and waves.shape[-1] > _BLOCK:  # On the CPU, a norm's running sum loses accuracy as it grows.
        waves = torch.stack([vector_norm(block, dim=-1) for block in waves.split(_BLOCK, -1)], -1)
    return vector_norm(waves, dim=-1, keepdim=True)


def _peak(waves: Tensor) -> Tensor:
    """(..., n) → (..., 1): the largest magnitude, or 1 for silence."""
    peak = waves.detach().abs().amax(-1, keepdim=True)
    return peak.masked_fill(peak == 0, 1)
