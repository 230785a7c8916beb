"""Calls a mixer, and validates the mixture."""

from torch import Tensor

from audioref_conformance.kinds.signal.noise_mixer.traits import NoiseMixerTrial
from audioref_conformance.kinds.toolkit import AdapterError, as_tensor

SAMPLES = 32000


def mix(trial: NoiseMixerTrial, speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """The subject's mixture of copies of the waves, as float64 (n,)."""
    result = trial.call(speech.to(trial.device, copy=True), noise.to(trial.device, copy=True), float(snr_db))
    mixture = as_tensor(result, "the mixture")
    if mixture.shape != speech.shape:
        raise AdapterError(
            f"speech of shape {tuple(speech.shape)} and noise of shape {tuple(noise.shape)} gave a mixture of shape "
            f"{tuple(mixture.shape)}"
        )
    return mixture.double()
