"""Correct front ends in the styles that are in use. None shares code with the reference or the oracle."""

import functools

import numpy as np
import torch
import torch.nn.functional as F

import audioref_conformance as ac


@functools.cache
def filters(rate, n_fft, n_mels, f_min=0, f_max=None, htk=False):
    """float32 throughout, as torchaudio builds them. Slaney's scale comes with his normalisation."""
    limits = torch.tensor([f_min, f_max or rate // 2], dtype=torch.float32)
    if htk:
        edges = 700 * (10 ** (torch.linspace(*2595 * torch.log10(1 + limits / 700), n_mels + 2) / 2595) - 1)
    else:
        step = np.log(6.4) / 27
        mels = torch.linspace(
            *torch.where(limits < 1000, limits * 0.015, 15 + (limits / 1000).log() / step), n_mels + 2
        )
        edges = torch.where(mels < 15, mels / 0.015, 1000 * torch.exp(step * (mels - 15)))
    distances, widths = edges[:, None] - torch.linspace(0, rate // 2, n_fft // 2 + 1), edges.diff()[:, None]
    weights = torch.minimum(-distances[:-2] / widths[:-1], distances[2:] / widths[1:]).clamp(min=0)
    return weights if htk else weights * 2 / (widths[:-1] + widths[1:])


def numpy_magnitudes(wave, window, hop, n_fft):
    starts = range(0, len(wave) - len(window) + 1, hop)
    return np.abs(np.fft.rfft([wave[start : start + len(window)] * window for start in starts], n_fft)).T


@ac.log_mel(padding="hifigan", f_max=8000, mel_scale="slaney", norm="slaney", power=1, log="ln")
def hifigan(rate, n_fft, win, hop, n_mels):
    def mel_spectrogram(y):
        print("peak", y.abs().max())
        y = F.pad(y[:, None], 2 * [(n_fft - hop) // 2], mode="reflect")[:, 0]
        spectrum = torch.stft(y, n_fft, hop, win, torch.hann_window(win).to(y), center=False, return_complex=True)
        magnitude = torch.sqrt(torch.view_as_real(spectrum).pow(2).sum(-1) + 1e-6)
        return torch.log(torch.clamp(filters(rate, n_fft, n_mels, 0, 8000).to(y) @ magnitude, min=1e-5))

    return mel_spectrogram


@ac.log_mel(
    **{"sample_rate": 16000, "n_fft": 400, "win_length": 400, "hop_length": 160, "n_mels": 128},
    **{"batched": False, "drops_last_frame": True, "log": "log10", "mean": -4, "std": 4},
)
def whisper_like(*_):
    def log_mel(audio):
        spectrum = torch.stft(audio, 400, 160, window=torch.hann_window(400).to(audio), return_complex=True)
        levels = (filters(16000, 400, 128).to(audio) @ spectrum[:, :-1].abs() ** 2).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.max() - 8) + 4) / 4

    return log_mel


@ac.log_mel(batched=False)
def decibels_below_the_peak(rate, n_fft, win, hop, n_mels):
    """librosa's `power_to_db(mel, ref=np.max)`, with nothing declared."""
    window = np.pad(np.hanning(win + 1)[:-1], ((n_fft - win) // 2, (n_fft - win + 1) // 2))

    def features(wave):
        power = numpy_magnitudes(np.pad(wave.cpu().numpy(), n_fft // 2), window, hop, n_fft) ** 2
        decibels = 10 * np.log10(np.maximum(filters(rate, n_fft, n_mels).numpy() @ power, 1e-10))
        return np.maximum(decibels - decibels.max(), -80)

    return features


@ac.log_mel(
    **{"sample_rate": 16000, "n_fft": 800, "win_length": 800, "hop_length": 200, "n_mels": 80},
    **{"batched": False, "preemphasis": 0.97, "f_min": 55, "f_max": 7600},
)
def tacotron_like(*_):
    """A check of the range, pre-emphasis, a floor and a ceiling, and nested lists."""

    def features(wave):
        assert wave.abs().max() <= 1
        wave = np.convolve(wave.cpu().numpy(), [1, -0.97])[:-1]
        magnitude = numpy_magnitudes(np.pad(wave, 400, "reflect"), np.hanning(801)[:-1], 200, 800)
        decibels = 20 * np.log10(np.maximum(1e-5, filters(16000, 800, 80, 55, 7600).numpy() @ magnitude)) - 20
        return np.clip(8 * (decibels + 100) / 100 - 4, -4, 4).tolist()

    return features


@ac.log_mel(sample_rate=11025, n_mels=26, padding="snip", batched=False)
def textbook_filterbank(rate, n_fft, win, hop, n_mels):
    """Samples on the scale of int16, a symmetric Hamming window, unpadded frames, and an odd rate."""

    def features(wave):
        power = numpy_magnitudes(wave.cpu().numpy() * 32768, np.hamming(win), hop, n_fft) ** 2 / n_fft
        return np.log1p(filters(rate, n_fft, n_mels, htk=True).numpy() @ power)

    return features


@ac.log_mel(n_fft=256, win_length=256, hop_length=64, n_mels=20, padding="none")
def convolution_in_half_precision(rate, *_):
    """A DFT matrix in place of the FFT, a root in place of the logarithm, and float16 with a channel axis."""
    basis = torch.fft.rfft(torch.eye(256)).T * torch.hann_window(256)

    def features(waves):
        parts = (F.conv1d(waves.cpu()[:, None], part[:, None], stride=64) for part in (basis.real, basis.imag))
        return (1e-12 + filters(rate, 256, 20, htk=True) @ sum(part**2 for part in parts)).pow(0.15).half()[:, None]

    return features
