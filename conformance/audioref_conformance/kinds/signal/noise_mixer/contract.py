"""The contract of a noise mixer."""

from pathlib import Path

from torch import Tensor

from audioref_conformance.kinds.model_calls import gaussian
from audioref_conformance.kinds.signal.noise_mixer.traits import NoiseMixerTraits, NoiseMixerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, as_tensor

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


def smoke(trial: NoiseMixerTrial) -> None:
    speech, noise = 0.05 * gaussian(0, SAMPLES), 0.05 * gaussian(1, 2 * SAMPLES)
    try:
        mix(trial, speech, noise[:SAMPLES], 10)
    except Exception as error:
        # If longer noise works, the adapter is sound, and the requirements report the crash.
        try:
            mix(trial, speech, noise, 10)
        except Exception:
            raise error from None


KIND = Kind(
    name="noise_mixer",
    summary="Adds a recording of noise to speech at a signal-to-noise ratio.",
    arguments=("speech", "noise", "snr_db"),
    returns="the mixture (n,) of float32 `speech` (n,) and `noise` (m,)",
    smoke=smoke,
    traits=NoiseMixerTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)
