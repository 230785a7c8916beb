"""Calls a subject, and chooses the settings to call it with."""

import numpy as np
import torch

from audioref_conformance.kinds.model_calls import modules_behind, new_function
from audioref_conformance.kinds.signal.log_mel.convention import Settings, usual_convention
from audioref_conformance.kinds.signal.log_mel.oracle import Features
from audioref_conformance.kinds.signal.log_mel.traits import LogMelTraits, LogMelTrial
from audioref_conformance.kinds.toolkit import AdapterError, as_tensor, expect

# Settings in real use. A failure shrinks towards the first.
_PRESETS = [
    Settings(24_000, 2048, 1200, 300, 80),
    Settings(22_050, 1024, 1024, 256, 80),
    Settings(16_000, 400, 400, 160, 80),
    Settings(16_000, 512, 400, 160, 40),
    Settings(22_050, 2048, 1102, 275, 80),  # an odd hop
    Settings(44_100, 2048, 2048, 512, 128),
    Settings(8000, 256, 201, 80, 23),  # an odd window
]


def is_usable(traits: LogMelTraits, settings: Settings) -> bool:
    """Whether the suite may ask for ``settings``: they keep the subject's fixed ones, and make sense."""
    keeps_fixed = all(getattr(traits, name) in (None, value) for name, value in settings._asdict().items())
    limits = traits.f_min < (traits.f_max or np.inf) and (traits.f_max or 0) <= settings.sample_rate / 2
    sizes = settings.hop_length <= settings.win_length <= settings.n_fft
    return keeps_fixed and limits and sizes and not usual_convention(traits, settings).has_empty_filters


def settings_for(traits: LogMelTraits) -> list[Settings]:
    """The presets, with the subject's fixed settings in place of theirs."""
    fixed = {name: getattr(traits, name) for name in Settings._fields if getattr(traits, name) is not None}
    for name, value in fixed.items():
        if value < 1:
            raise AdapterError(f"the trait {name} must be at least 1, got {value}")
    presets = [preset._replace(**fixed) for preset in _PRESETS]
    if "win_length" not in fixed:
        presets = [preset._replace(win_length=min(preset.win_length, preset.n_fft)) for preset in presets]
    presets = list(dict.fromkeys(presets))
    # Fixed settings are checked even if they make no sense, since the subject is used with them.
    return [preset for preset in presets if is_usable(traits, preset)] or presets[:1]


class FrontEnd:
    """The subject, built for one set of settings."""

    def __init__(self, trial: LogMelTrial, settings: Settings) -> None:
        self.trial, self.settings = trial, settings
        self.implementation = new_function(trial, *settings)
        self.modules = modules_behind(self.implementation).to(trial.device)

    def __call__(self, wave: np.ndarray) -> Features:
        """(n,) → (n_mels, frames)."""
        features = self.on_batch(wave[None])
        return Features(features.values[0], features.eps)

    def on_batch(self, waves: np.ndarray) -> Features:
        """(B, n) → (B, n_mels, frames). B is 1 unless the subject takes batches."""
        output = self.raw_output(self.as_input(waves))
        expected = (len(waves), self.settings.n_mels)
        expect(
            output.shape[:-1] == expected, f"the output has shape {tuple(output.shape)}, expected {expected} × frames"
        )
        dtype = output.dtype if output.is_floating_point() and output.element_size() < 4 else torch.float32
        return Features(output.double().numpy(), torch.finfo(dtype).eps)

    def as_input(self, waves: np.ndarray) -> torch.Tensor:
        return torch.tensor(waves if self.trial.traits.batched else waves[0], device=self.trial.device)

    def raw_output(self, waves: torch.Tensor) -> torch.Tensor:
        """With three axes, if the subject's own are those of one clip or have an axis of one channel."""
        output = as_tensor(self.implementation(waves), "the output")
        return output[None] if output.ndim == 2 else output.squeeze(1) if output.ndim == 4 else output
