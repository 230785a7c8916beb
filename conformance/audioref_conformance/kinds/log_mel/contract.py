"""The contract of a log-mel front end."""

from typing import Any, Protocol

import torch

from audioref_conformance.kinds.log_mel import signals
from audioref_conformance.kinds.log_mel.convention import CHOICES, PADDINGS, Settings
from audioref_conformance.kinds.log_mel.front_end import FrontEnd, settings_for
from audioref_conformance.kinds.toolkit import AdapterError, Kind, Trait, Trial, brief


class LogMelFrontEnd(Protocol):
    def __call__(self, wave: torch.Tensor, /) -> Any:
        """float32 (B, n) → (B, n_mels, frames), or with ``batched=False`` (n,) → (n_mels, frames).

        The result is a tensor or an array. It may be compressed in any way that keeps order, or not at all. Leave out
        dither, augmentation and normalisation per band.
        """


def _smoke(trial: Trial) -> None:
    traits, settings = trial.traits, settings_for(trial.traits)[0]
    if settings.win_length > settings.n_fft:
        raise AdapterError(f"the trait win_length={settings.win_length} exceeds n_fft={settings.n_fft}")
    if not 0 <= traits.f_min < (settings.sample_rate / 2 if traits.f_max is None else traits.f_max):
        raise AdapterError(f"the traits f_min={traits.f_min} and f_max={traits.f_max} leave no band")
    if traits.std <= 0:
        raise AdapterError(f"the trait std must be above 0, got {traits.std}")
    front_end = FrontEnd(trial, settings)
    if not callable(front_end.implementation):
        raise AdapterError(f"the adapter returned {brief(front_end.implementation)}, which can't be called")
    wave = signals.noise(2 * settings.n_fft + 8 * settings.hop_length, settings.hop_length)
    shape = tuple(front_end.raw_output(front_end.as_input(wave[None])).shape)
    if shape[:-1] != (1, settings.n_mels):
        transposed = shape[-1:] == (settings.n_mels,)
        advice = "Transpose it" if transposed else "If it has its own number of bands, declare the trait n_mels"
        raise AdapterError(f"with n_mels={settings.n_mels}, one clip gave an output of shape {shape}. {advice}.")


def _fixed(what: str) -> Trait:
    return Trait(
        None, f"{what}, if the subject has only one. Otherwise the suite tries several.", types=(int, type(None))
    )


def _open(name: str, meaning: str) -> Trait:
    return Trait("any", meaning, choices=("any", *CHOICES[name]))


KIND = Kind(
    name="log_mel",
    summary="Turns waveforms into mel spectrograms.",
    arguments=Settings._fields,
    returns="a function from float32 waves (B, n) to features (B, n_mels, frames)",
    smoke=_smoke,
    traits={
        "sample_rate": _fixed("The rate of its audio in Hz"),
        "n_fft": _fixed("Its FFT size"),
        "win_length": _fixed("Its window's length"),
        "hop_length": _fixed("Its hop"),
        "n_mels": _fixed("Its number of bands"),
        "batched": Trait(True, "False if it takes one wave (n,) at a time."),
        "padding": Trait(
            "center",
            "Samples added at each end: n_fft // 2, (n_fft − hop_length) // 2, or none, with frames that span n_fft "
            "('none') or only win_length ('snip').",
            choices=PADDINGS,
        ),
        "drops_last_frame": Trait(False, "True if it leaves out the last frame, as Whisper does."),
        "f_min": Trait(0.0, "Where the lowest band begins, in Hz."),
        "f_max": Trait(None, "Where the highest band ends, in Hz; None for half the rate.", types=(float, type(None))),
        "preemphasis": Trait(0.0, "The a in x[n] − a·x[n−1], applied to the whole wave before it is padded."),
        "mel_scale": _open("mel_scale", "The spacing of the bands."),
        "norm": _open("norm", "None for filters of height 1, 'slaney' for filters of equal area."),
        "power": _open("power", "2 for power, 1 for magnitude."),
        "window": _open("window", "Periodic, unless it says symmetric."),
        "pad_mode": _open("pad_mode", "What the padding holds."),
        "log": Trait(
            "any",
            "The compression, if values should be checked against it: (log(mel) − mean) / std, apart from a floor.",
            choices=("any", "ln", "log10", "db", "none"),
        ),
        "mean": Trait(0.0, "With `log`: what is subtracted from the logarithm."),
        "std": Trait(1.0, "With `log`: what the result is divided by."),
        "filterbank_rate": Trait(
            None, "The rate of filters that are kept wrong on purpose, for a checkpoint.", types=(int, type(None))
        ),
        "standard": Trait(
            True, "False if no traits describe it, as with Kaldi's fbank. Exact values then go unchecked."
        ),
    },
)
