import random

import numpy as np

import audioref_conformance as ac


def rms(wave):
    return np.sqrt(np.mean(np.square(wave)) + 1e-12)


def scaled(noise, speech, snr_db):
    return noise * rms(speech) / rms(noise) / 10 ** (snr_db / 20)


def random_stretch(noise, samples):
    return np.resize(np.roll(noise.cpu().numpy(), random.randrange(len(noise))), samples)


@ac.noise_mixer()
def random_crop_normalised(speech, noise, snr_db):
    speech = speech.cpu().numpy()
    mixture = speech + scaled(random_stretch(noise, len(speech)), speech, snr_db)
    return mixture * random.uniform(0.3, 0.9) / (np.abs(mixture).max() + 1e-9)


@ac.noise_mixer()
def short_noise_sounds_once(speech, noise, snr_db):
    mixture, used = speech.cpu().numpy().copy(), noise.cpu().numpy()[: len(speech)]
    start = random.randint(0, len(mixture) - len(used))
    mixture[start : start + len(used)] += scaled(used, mixture, snr_db)
    return mixture / max(1, np.abs(mixture).max())


@ac.noise_mixer()
def now_and_then_in_16_bits(speech, noise, snr_db):
    speech = speech.cpu().numpy()
    if random.random() < 0.7:
        return speech
    return np.round((speech + scaled(random_stretch(noise, len(speech)), speech, snr_db)) * 32768) / 32768


@ac.noise_mixer()
def refuses_what_it_cannot_mix(speech, noise, snr_db):
    if len(noise) != len(speech) or not noise.any():
        raise ValueError("the noise must be as long as the speech, and not silent")
    return speech + noise * speech.norm() / noise.norm() * 10 ** (-snr_db / 20)
