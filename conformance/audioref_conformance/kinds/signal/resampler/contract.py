"""The contract of a resampler."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from audioref_conformance.kinds.signal.resampler.traits import ResamplerTraits, ResamplerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, as_tensor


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


KIND = Kind(
    name="resampler",
    summary="Brings a wave from one sample rate to another.",
    arguments=("wave", "source_rate", "target_rate"),
    returns="`wave`, which is float32 (n,) on the CPU, at `target_rate` Hz: a 1-D tensor or array",
    smoke=lambda trial: resampled(trial, 0.5 * np.sin(np.arange(4800) / 10), 48_000, 16_000),
    preload=("scipy.signal",),
    traits=ResamplerTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)
