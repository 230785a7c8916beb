"""Broken mixers."""

import torch
from torch import Tensor

from audioref_conformance.kinds.signal.noise_mixer.contract import KIND


def _fitted(noise: Tensor, speech: Tensor) -> Tensor:
    return noise.tile(len(speech) // len(noise) + 1)[: len(speech)]


def _gain(speech: Tensor, noise: Tensor, snr_db: float, eps: float = 1e-12) -> Tensor:
    return (speech.square().mean() / (noise.square().mean() + eps)).sqrt() * 10 ** (-snr_db / 20)


def _scaled(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    used = _fitted(noise, speech)
    return used * _gain(speech, used, snr_db)


@KIND.fault("snr")
def power_ratio_as_gain(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Scales the noise by a ratio of powers, and so doubles the decibels."""
    return speech + _scaled(speech, noise, 2 * snr_db)


@KIND.fault("snr", "snr_of_partial_loop")
def measures_the_whole_recording(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Measures the noise before it cuts or loops it."""
    return speech + _fitted(noise, speech) * _gain(speech, noise, snr_db)


@KIND.fault("keeps_speech")
def scales_the_speech(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Reaches the ratio by scaling the speech, and leaves the noise as it is."""
    used = _fitted(noise, speech)
    return speech * _gain(used, speech, -snr_db) + used


@KIND.fault("keeps_speech")
def stops_with_the_noise(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Drops the speech beyond the end of a short noise."""
    mixture = speech + _scaled(speech, noise, snr_db)
    mixture[len(noise) :] = 0
    return mixture


@KIND.fault("keeps_level")
def halves_the_sum(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Averages the speech and the noise."""
    return (speech + _scaled(speech, noise, snr_db)) / 2


@KIND.fault("takes_any_noise")
def only_crops_noise(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Draws a crop's start up to `m - n`, which raises if the noise is shorter than the speech."""
    start = int(torch.randint(len(noise) - len(speech) + 1, ()))
    return speech + _scaled(speech, noise[start:], snr_db)


@KIND.fault("uses_all_the_noise")
def starts_within_the_speech(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Draws the noise's start below the speech's length, and not below the noise's."""
    return speech + _scaled(speech, noise.roll(-int(torch.randint(len(speech), ()))), snr_db)


@KIND.fault("does_not_clip")
def clamps(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Clamps the mixture to full scale."""
    return (speech + _scaled(speech, noise, snr_db)).clamp(-1, 1)


@KIND.fault("finite_on_silence")
def divides_by_silence(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Divides by the noise's level, even if that is 0."""
    used = _fitted(noise, speech)
    return speech + used * _gain(speech, used, snr_db, eps=0)


@KIND.fault("inputs_untouched")
def adds_in_place(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Adds the noise with `+=`."""
    speech += _scaled(speech, noise, snr_db)
    return speech
