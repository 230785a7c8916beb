"""The contract of a noise mixer."""

from audioref_conformance.kinds.signal.noise_mixer.driver import SAMPLES, mix
from audioref_conformance.kinds.signal.noise_mixer.traits import NoiseMixerTraits, NoiseMixerTrial
from audioref_conformance.kinds.toolkit import Kind, template_beside
from audioref_conformance.laws.rounding import gaussian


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
    template=template_beside(__file__),
)
