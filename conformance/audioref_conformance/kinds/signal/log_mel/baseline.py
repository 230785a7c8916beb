"""What ``audioref diff`` compares a front end with: ``LogMel`` under the same convention, or another subject."""

from typing import Any

import numpy as np
from hypothesis import assume, strategies as st

from audioref import LogMel
from audioref_conformance.kinds.recordings import decode_named, recording_names
from audioref_conformance.kinds.signal.log_mel import inputs
from audioref_conformance.kinds.signal.log_mel.clip import Clip, log_base
from audioref_conformance.kinds.signal.log_mel.contract import KIND
from audioref_conformance.kinds.signal.log_mel.convention import Settings
from audioref_conformance.kinds.signal.log_mel.diagnosis import probe
from audioref_conformance.kinds.signal.log_mel.driver import FrontEnd, is_usable, settings_for
from audioref_conformance.kinds.signal.log_mel.oracle import Oracle
from audioref_conformance.kinds.signal.log_mel.traits import LogMelTrial
from audioref_conformance.kinds.toolkit import NotApplicable

_MOST_HOPS = 2000


def _features(trial: LogMelTrial, settings: Settings, wave: np.ndarray) -> np.ndarray:
    return FrontEnd(trial, settings)(wave).values


def _compared(trial: LogMelTrial, settings: Settings, wave: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The subject's features and those to compare them with, made equal in the cells that hold only rounding."""
    actual = _features(trial, settings, wave)
    expected = trial.on_other(_features, settings, wave) if trial.against else _closest(trial, settings, wave)
    least, most = Oracle(wave).bounds(probe(trial, settings).convention, under_the_root=0)
    if actual.shape == expected.shape == least.shape:
        actual = np.where((most > 1.01 * least) & np.isfinite(actual), expected, actual)
    return actual, expected


def _settings(trial: LogMelTrial) -> list[Settings]:
    own = settings_for(trial.traits)
    if not trial.against:
        return own
    suit_other = trial.on_other(lambda other: _usable(other, [*own, *settings_for(other.traits)]))
    return _usable(trial, suit_other) or own


def _usable(trial: LogMelTrial, choices: list[Settings]) -> list[Settings]:
    return [settings for settings in choices if is_usable(trial.traits, settings)]


_LEVELS_DB = {"loud": 0, "quiet": -60, "very quiet": -100, "silent": -np.inf}


# Filters built in float32 move a band's energy by up to 1e-3, and its logarithm by as much.
@KIND.baseline(
    tolerance=1e-3,
    takes_against=True,
    given=lambda trial: {
        "settings": st.sampled_from(_settings(trial)),
        "hops": st.integers(1, 40),
        "level": st.sampled_from(list(_LEVELS_DB)),
    },
    pinned=lambda trial: [{"settings": _settings(trial)[0], "hops": 20, "level": level} for level in _LEVELS_DB],
    cost=3,
)
def _on_a_sweep(trial: LogMelTrial, settings: Settings, hops: int, level: str) -> tuple[np.ndarray, np.ndarray]:
    wave = inputs.sweep(settings.n_fft + hops * settings.hop_length, settings.hop_length)
    return _compared(trial, settings, wave * np.float32(10 ** (_LEVELS_DB[level] / 20)))


@KIND.baseline(tolerance=1e-3, takes_against=True, pinned=recording_names)
def _on_a_recording(trial: LogMelTrial, recording: str) -> tuple[np.ndarray, np.ndarray]:
    decoded, choices = decode_named(trial, recording), _settings(trial)
    settings = next((choice for choice in choices if choice.sample_rate == decoded.rate), choices[0])
    assume(len(decoded.samples) >= settings.n_fft)
    return _compared(trial, settings, decoded.samples[: _MOST_HOPS * settings.hop_length, 0])


def _closest(trial: LogMelTrial, settings: Settings, wave: np.ndarray) -> np.ndarray:
    """``LogMel``'s features. Open traits take the values that fit the subject, and an open compression its default."""
    traits, convention = trial.traits, probe(trial, settings).convention
    unlike = convention.window != "hann" or convention.padding == "snip" or convention.pad_mode == "edge"
    if unlike or convention.preemphasis or convention.own_filters or traits.log == "none" or not traits.standard:
        raise NotApplicable("LogMel has no options for this subject's convention; --against compares two of yours")
    names = "f_min", "f_max", "mel_scale", "norm", "power", "padding", "pad_mode", "filterbank_rate"
    options = {name: getattr(convention, name) for name in names}
    front_end = FrontEnd(trial, settings)
    candidates = [{}] if traits.log == "any" else _compressions(front_end, convention.power)
    options |= settings._asdict()
    outputs = [LogMel(allow_empty_filters=True, **options, **more)(wave).numpy() for more in candidates]
    outputs = [output[:, : convention.count_frames(len(wave))] for output in outputs]
    actual = front_end(wave).values
    return min(outputs, key=lambda output: np.abs(output - actual).max() if output.shape == actual.shape else 0)


def _compressions(front_end: FrontEnd, power: int) -> list[dict[str, Any]]:
    """The declared logarithm and floor, added or clamped to, and each usual constant under a magnitude's root."""
    trial, settings = front_end.trial, front_end.settings
    traits, floor = trial.traits, trial.traits.floor
    if floor is None:
        silence = Clip(front_end, np.zeros(2 * settings.n_fft + settings.hop_length, np.float32))
        floor = float(np.nan_to_num(np.mean(silence.energies(power), axis=0)).min())
        trial.remark(f"the reference took this subject's floor, {floor:.2g}: declare `floor`, or use --against")
    scale = {"log_base": log_base(traits.log, power), "floor": float(np.clip(floor, 1e-30, 1))}
    scale |= {"mean": traits.mean, "std": traits.std}
    constants = (0, 1e-9, 1e-6) if power == 1 else (0,)
    return [scale | {"floor_mode": mode, "magnitude_eps": eps} for mode in ("add", "clamp") for eps in constants]
