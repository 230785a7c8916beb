"""The contract of a log-mel front end."""

from audioref_conformance.kinds.signal.log_mel import inputs
from audioref_conformance.kinds.signal.log_mel.convention import Settings
from audioref_conformance.kinds.signal.log_mel.driver import FrontEnd, settings_for
from audioref_conformance.kinds.signal.log_mel.traits import LogMelTraits, LogMelTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, template_beside


def _smoke(trial: LogMelTrial) -> None:
    traits, settings = trial.traits, settings_for(trial.traits)[0]
    if settings.win_length > settings.n_fft:
        raise AdapterError(f"the trait win_length={settings.win_length} exceeds n_fft={settings.n_fft}")
    if not 0 <= traits.f_min < (settings.sample_rate / 2 if traits.f_max is None else traits.f_max):
        raise AdapterError(f"the traits f_min={traits.f_min} and f_max={traits.f_max} leave no band")
    if traits.floor is not None and traits.log == "any":
        raise AdapterError("the trait floor needs the trait log, which says what silence then becomes")
    if traits.std <= 0:
        raise AdapterError(f"the trait std must be above 0, got {traits.std}")
    front_end = FrontEnd(trial, settings)
    wave = inputs.noise(2 * settings.n_fft + 8 * settings.hop_length, settings.hop_length)
    shape = tuple(front_end.raw_output(front_end.as_input(wave[None])).shape)
    if shape[:-1] != (1, settings.n_mels):
        transposed = shape[-1:] == (settings.n_mels,)
        advice = "Transpose it" if transposed else "If it has its own number of bands, declare the trait n_mels"
        raise AdapterError(f"with n_mels={settings.n_mels}, one clip gave an output of shape {shape}. {advice}.")


KIND = Kind(
    name="log_mel",
    summary="Turns waveforms into mel spectrograms.",
    arguments=Settings._fields,
    returns=(
        "a function from float32 waves (B, n) to features (B, n_mels, frames), compressed in any way that keeps order, "
        "and without dither, augmentation or normalisation per band"
    ),
    smoke=_smoke,
    traits=LogMelTraits,
    template=template_beside(__file__),
)
