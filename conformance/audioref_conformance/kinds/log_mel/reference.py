"""The reference's front ends as subjects, and as the baseline of ``audioref diff``."""

import functools
import math
from typing import Any

import numpy as np
import torch
from hypothesis import strategies as st

from audioref import LogMel, compat
from audioref_conformance.kinds.log_mel import signals
from audioref_conformance.kinds.log_mel.contract import KIND
from audioref_conformance.kinds.log_mel.convention import Settings, usual_convention
from audioref_conformance.kinds.log_mel.diagnosis import probe
from audioref_conformance.kinds.log_mel.front_end import FrontEnd, settings_for
from audioref_conformance.kinds.log_mel.traits import LogMelTrial
from audioref_conformance.kinds.toolkit import NotApplicable

_DEFAULTS: dict[str, Any] = {"mel_scale": "htk", "norm": None, "power": 2, "window": "hann", "pad_mode": "reflect"}
_DEFAULT_LOG: dict[str, Any] = {"log": "ln", "mean": -4, "std": 4}
_HIFIGAN: dict[str, Any] = {"mel_scale": "slaney", "norm": "slaney", "power": 1, "padding": "hifigan", "f_max": 8000}


@KIND.reference(**_DEFAULTS, **_DEFAULT_LOG)
def log_mel(*settings: int) -> LogMel:
    return LogMel(*settings)


@KIND.reference(**_DEFAULTS | _HIFIGAN, log="ln")
def log_mel_for_hifigan(*settings: int) -> LogMel:
    return LogMel(*settings, **_HIFIGAN, magnitude_eps=1e-9, floor_mode="clamp", mean=0, std=1)


@KIND.reference(
    **_DEFAULTS,
    **_DEFAULT_LOG,
    **Settings(24_000, 2048, 1200, 300, 80)._asdict(),
    filterbank_rate=16_000,
    batched=False,
)
def compat_preprocess(*settings: int) -> Any:
    return compat.preprocess


def _inputs(trial: LogMelTrial) -> dict[str, Any]:
    return {"settings": st.sampled_from(settings_for(trial.traits)), "hops": st.integers(1, 40)}


# Filters built in float32 move a band's energy by up to 1e-3, and its logarithm by as much.
@KIND.baseline(tolerance=1e-3, given=_inputs, cost=3)
def _beside_log_mel(trial: LogMelTrial, settings: Settings, hops: int) -> tuple[np.ndarray, torch.Tensor]:
    """Open traits take the values that fit the subject, and an open compression is ``LogMel``'s default."""
    traits = trial.traits
    convention = next(iter(probe(trial, settings).fitting), usual_convention(traits, settings))
    unlike = convention.window != "hann" or convention.padding == "snip" or convention.pad_mode == "edge"
    if unlike or convention.preemphasis or traits.log == "none" or not traits.standard:
        raise NotApplicable("LogMel has no options for this subject's convention")
    names = "f_min", "f_max", "mel_scale", "norm", "power", "padding", "pad_mode", "filterbank_rate"
    options = {name: getattr(convention, name) for name in names}
    front_end = FrontEnd(trial, settings)
    wave = signals.sweep(settings.n_fft + hops * settings.hop_length, settings.hop_length)
    candidates = [{}] if traits.log == "any" else _compressions(front_end, convention.power)
    build = functools.partial(LogMel, *settings, allow_empty_filters=True)
    outputs = [build(**options, **more)(wave) for more in candidates]
    outputs = [output[:, : convention.count_frames(len(wave))] for output in outputs]
    actual = front_end(wave).values
    comparable = actual.shape == outputs[0].shape
    return actual, min(outputs, key=lambda output: np.abs(output.numpy() - actual).max() if comparable else 0)


def _compressions(front_end: FrontEnd, power: int) -> list[dict[str, Any]]:
    """The declared logarithm, with the floor that the subject shows on silence, both added and clamped to."""
    traits, settings = front_end.trial.traits, front_end.settings
    base = {"ln": math.e, "log10": 10, "db": 10 ** (power / 20)}[traits.log]
    silence = front_end(np.zeros(2 * settings.n_fft + settings.hop_length, np.float32)).values.min()
    floor = float(np.clip(np.nan_to_num(base ** (silence * traits.std + traits.mean)), 1e-30, 1e30))
    scale = {"log_base": base, "floor": floor, "mean": traits.mean, "std": traits.std}
    return [{**scale, "floor_mode": mode} for mode in ("add", "clamp")]
