"""What a noise mixer must do.

The speech and the noise lie in different bands. So a mixture comes apart again, however the subject has cropped or
looped the noise, and whatever gain it has given the whole.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import hypothesis
import torch
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.signal.noise_mixer.contract import KIND
from audioref_conformance.kinds.signal.noise_mixer.driver import SAMPLES, mix
from audioref_conformance.kinds.signal.noise_mixer.traits import NoiseMixerTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect
from audioref_conformance.laws.rounding import gaussian

# In cycles per sample: 100 to 900 Hz and 2 to 5 kHz, at 16 kHz.
_SPEECH_BAND, _NOISE_BAND = (0.006, 0.056), (0.125, 0.31)
# Admits an epsilon of 1e-8 under a power, 16-bit samples, and steady noise that is measured before it is cut.
_DECIBELS = 0.3
# A mixer that acts on one call in five is missed with probability 0.8⁷⁰ < 1e-6.
_CALLS = 70


def _rms(wave: Tensor) -> float:
    return float(wave.double().square().mean().sqrt())


def _within(wave: Tensor, band: tuple[float, float]) -> Tensor:
    frequencies = torch.fft.rfftfreq(len(wave))
    return torch.fft.irfft(torch.fft.rfft(wave) * ((frequencies >= band[0]) & (frequencies <= band[1])), len(wave))


@functools.cache
def _band_noise(seed: int, samples: int, band: tuple[float, float]) -> Tensor:
    return _within(gaussian(seed, samples), band)


def _speech(level: float = 0.05) -> Tensor:
    wave = _band_noise(0, SAMPLES, _SPEECH_BAND)
    return wave * (level / _rms(wave))


def _noise(samples: int = SAMPLES, level: float = 0.02, uneven: bool = False) -> Tensor:
    """Steady noise; or uneven noise, which is 20 dB louder in its last quarter."""
    wave = _band_noise(1, samples, _NOISE_BAND).clone()
    if uneven:
        wave[-samples // 4 :] *= 10
    return wave * (level / _rms(wave))


def _mix_unless_refused(trial: NoiseMixerTrial, speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Drops the example if the subject takes only noise of the speech's length, and says so by raising."""
    try:
        return mix(trial, speech, noise, snr_db)
    except Exception:
        if len(noise) == len(speech):
            raise
        trial.remark("noise of the lengths that it refuses was left out")
        hypothesis.reject()


def _take_apart(trial: NoiseMixerTrial, speech: Tensor, noise: Tensor, snr_db: float) -> tuple[float, Tensor]:
    """The speech's gain in a mixture, and all else that it holds. Calls that add nothing are repeated."""
    clean = speech.double()
    for _ in range(_CALLS):
        mixture = _mix_unless_refused(trial, speech, noise, snr_db)
        laws.finite({"the mixture": mixture})
        gain = float(mixture @ clean / (clean @ clean))
        if _rms(rest := mixture - gain * clean) > 1e-5 * _rms(mixture):
            return gain, rest
    raise Violation(f"in {_CALLS} calls, it adds nothing to the speech")


def _expect_ratio(trial: NoiseMixerTrial, speech: Tensor, noise: Tensor, snr_db: float) -> None:
    gain, rest = _take_apart(trial, speech, noise, snr_db)
    ratios = [abs(gain) * _rms(speech) / _rms(rest)]
    if len(noise) < len(speech):
        # Short noise that is added once may be measured where it sounds.
        energy = rest.square().cumsum(0)
        if (energy[len(noise) :] - energy[: -len(noise)]).max() > 0.99 * energy[-1]:
            ratios.append(ratios[0] * math.sqrt(len(noise) / len(speech)))
    measured = [20 * math.log10(ratio) if ratio else -math.inf for ratio in ratios]
    expect(
        any(abs(decibels - snr_db) <= _DECIBELS for decibels in measured),
        f"asked for {snr_db} dB, the mixture has {measured[0]:.2f} dB",
    )


_NOISES: dict[str, dict[str, Any]] = {
    "steady": {},
    "loud": {"level": 0.2},
    "uneven": {"uneven": True},
    "longer": {"samples": 3 * SAMPLES + 1},
    "longer and uneven": {"samples": 3 * SAMPLES, "uneven": True},
    "shorter": {"samples": SAMPLES * 3 // 8},
    "shorter and uneven": {"samples": SAMPLES // 4, "uneven": True},
}


@KIND.must(
    given={"noise": st.sampled_from(list(_NOISES)), "snr_db": st.integers(-5, 30)},
    pinned=[{"noise": noise, "snr_db": snr_db} for noise in _NOISES for snr_db in (20, 0, -5)],
    applies={"level": ["rms"]},
    cost=4,
)
def snr(trial: NoiseMixerTrial, noise: str, snr_db: int) -> None:
    """The speech lies `snr_db` above the noise that was added, though the recording be longer, shorter or uneven.

    The model trains on easier or harder mixtures than its recipe says.
    """
    # Quiet enough that no mixture reaches full scale.
    _expect_ratio(trial, _speech(0.03), _noise(**_NOISES[noise]), snr_db)


@KIND.should(applies={"level": ["rms"]})
def snr_of_partial_loop(trial: NoiseMixerTrial) -> None:
    """The ratio also holds when uneven noise is looped, and its last round is cut short.

    Noise that is measured before it is looped misses the ratio by a decibel or two.
    """
    _expect_ratio(trial, _speech(), _noise(SAMPLES * 5 // 8, uneven=True), 10)


@KIND.must(pinned=[{"noise": noise} for noise in ("steady", "longer", "shorter")])
def keeps_speech(trial: NoiseMixerTrial, noise: str) -> None:
    """The mixture holds all the speech, in its place, at a gain that doesn't depend on how loud the noise was recorded.

    The input no longer lines up with its clean target or its labels, or its level is that of a noise file.
    """
    speech, wave = _speech(), _noise(**_NOISES[noise])
    gain, rest = _take_apart(trial, speech, wave, 30)
    # The noise has next to nothing in the speech's band, and white noise would have a third of its level there.
    damage = _rms(_within(rest, _SPEECH_BAND))
    expect(
        gain > 0 and damage <= 0.01 * gain * _rms(speech) + 0.5 * _rms(rest),
        f"the mixture holds {gain:.3g} times the speech, and errors in its band of {damage / _rms(speech):.0%} of it",
    )
    gains = []
    for scale in (1, 0.25):
        trial.seed_global_rngs(0)  # It may draw a level for the mixture.
        gains.append(_take_apart(trial, speech, scale * wave, 10)[0])
    expect(
        math.isclose(*gains, rel_tol=0.2),
        f"the speech's gain is {gains[0]:.3g}, but {gains[1]:.3g} with the same noise recorded 12 dB lower",
    )


@KIND.should(pinned=[{"snr_db": 20}, {"snr_db": 0}])
def keeps_level(trial: NoiseMixerTrial, snr_db: int) -> None:
    """In a mixture that is far from full scale, the speech has its own level.

    A clean target that isn't scaled alike no longer matches the speech in the input.
    """
    gain, _ = _take_apart(trial, _speech(), _noise(), snr_db)
    expect(abs(gain - 1) <= 0.03, f"the mixture holds {gain:.3g} times the speech")


@KIND.should(pinned=[{"samples": samples} for samples in (3 * SAMPLES, SAMPLES + 1, SAMPLES - 1, SAMPLES // 7)])
def takes_any_noise(trial: NoiseMixerTrial, samples: int) -> None:
    """It takes noise that is longer or shorter than the speech.

    The first recording of another length ends the run, unless the caller fits it first.
    """
    for _ in range(5):
        mix(trial, _speech(), _noise(samples), 10)


@KIND.should()
def uses_all_the_noise(trial: NoiseMixerTrial) -> None:
    """Over many calls, the stretch that it takes from a long noise begins near its start and near its end.

    Of hours of noise, the model hears only the first seconds of each recording.
    """
    speech, noise = _speech(), _noise(8 * SAMPLES)
    spectrum = torch.fft.rfft(noise)

    def offsets() -> Iterator[int]:
        offset, previous = 0, torch.empty(0)
        while True:
            rest = _take_apart(trial, speech, noise, 10)[1].float()
            if not torch.equal(rest, previous):
                matches = torch.fft.irfft(spectrum * torch.fft.rfft(rest, len(noise)).conj())
                offset, previous = int(matches.argmax()), rest
                if matches[offset] < 0.5 * len(rest) * _rms(rest) * _rms(noise):
                    raise NotApplicable("what it adds is no one stretch of the noise")
            trial.restart_clock()
            yield offset

    laws.offsets_reach_all(offsets(), len(noise) - len(speech), "the noise")


@KIND.should()
def does_not_clip(trial: NoiseMixerTrial) -> None:
    """A mixture beyond full scale is left so, or scaled down as a whole.

    Loud recordings get distortion as well as noise.
    """
    speech = _speech()
    speech = 0.99 * speech / speech.abs().max()
    gain, rest = _take_apart(trial, speech, _noise(), -5)
    magnitudes = (gain * speech.double() + rest).abs()
    flat = int((magnitudes > (1 - 1e-6) * magnitudes.max()).sum())
    expect(flat < 10, f"{flat} samples are cut off at {float(magnitudes.max()):.3g}")


@KIND.must(
    pinned=[{"silent": silent} for silent in ("speech", "noise", "both", "most of a longer noise")],
    applies={"silence": [True]},
)
def finite_on_silence(trial: NoiseMixerTrial, silent: str) -> None:
    """Silent speech or noise gives a finite mixture, or a `ValueError`.

    One silent stretch in a noise corpus makes a batch NaN, hours into a run.
    """
    speech = torch.zeros(SAMPLES) if silent in ("speech", "both") else _speech()
    noise = torch.zeros(SAMPLES) if silent in ("noise", "both") else _noise()
    if silent == "most of a longer noise":
        noise = torch.cat([torch.zeros(8 * SAMPLES), noise[:100]])
    for _ in range(5):
        try:
            mixture = _mix_unless_refused(trial, speech, noise, 10)
        except ValueError as error:
            trial.remark(f"it refuses silence: {error}")
            return
        laws.finite({"the mixture": mixture})


@KIND.must(pinned=[{"noise": noise} for noise in ("steady", "longer", "shorter")])
def inputs_untouched(trial: NoiseMixerTrial, noise: str) -> None:
    """The speech and the noise are as they were after the call.

    The clean target becomes the mixture, or a cached recording changes with every use.
    """
    waves = {"speech": _speech().to(trial.device), "noise": _noise(**_NOISES[noise]).to(trial.device)}
    _mix_unless_refused(trial, waves["speech"], waves["noise"], 10)
    laws.inputs_untouched(waves, lambda: [trial.call(*waves.values(), 10.0) for _ in range(10)])
