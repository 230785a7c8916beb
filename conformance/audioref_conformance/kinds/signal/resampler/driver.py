"""Calls a resampler with a tensor or an array, and validates the result."""

from typing import Any

import numpy as np
import torch

from audioref_conformance.kinds.signal.resampler.traits import ResamplerTrial
from audioref_conformance.kinds.toolkit import AdapterError, as_tensor


def call(trial: ResamplerTrial, wave: np.ndarray, source_rate: int, target_rate: int) -> Any:
    """What the subject returns for a float32 copy of ``wave`` (n,)."""
    rates, takes = (source_rate, target_rate), trial.traits.takes
    if takes == "array":
        return trial.call(wave.astype(np.float32), *rates)
    try:
        return trial.call(torch.tensor(wave, dtype=torch.float32), *rates)
    except Exception as error:
        if takes == "tensor":
            raise
        try:
            return trial.call(wave.astype(np.float32), *rates)
        except Exception as other:
            # The error that isn't about the type of the argument says more.
            raise (other if isinstance(error, TypeError | AttributeError) else error) from None


def as_wave(result: Any) -> np.ndarray:
    """Float64 (m,)."""
    wave = as_tensor(result, "the result")
    if wave.ndim != 1:
        raise AdapterError(f"the result has shape {tuple(wave.shape)}, and a wave has one axis")
    return wave.double().numpy()


def resampled(trial: ResamplerTrial, wave: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    return as_wave(call(trial, wave, source_rate, target_rate))
