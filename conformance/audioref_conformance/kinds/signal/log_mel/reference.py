"""The reference's front ends as subjects."""

from typing import Any

from audioref import LogMel, compat
from audioref_conformance.kinds.signal.log_mel.contract import KIND
from audioref_conformance.kinds.signal.log_mel.convention import Settings

_DEFAULTS: dict[str, Any] = {"mel_scale": "htk", "norm": None, "power": 2, "window": "hann", "pad_mode": "reflect"}
_DEFAULT_LOG: dict[str, Any] = {"log": "ln", "mean": -4, "std": 4, "floor": 1e-5}
_HIFIGAN: dict[str, Any] = {"mel_scale": "slaney", "norm": "slaney", "power": 1, "padding": "hifigan", "f_max": 8000}


@KIND.reference(**_DEFAULTS, **_DEFAULT_LOG, loss=True)
def log_mel(*settings: int) -> LogMel:
    return LogMel(*settings)


@KIND.reference(**_DEFAULTS | _HIFIGAN, log="ln", floor=1e-5, loss=True)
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
