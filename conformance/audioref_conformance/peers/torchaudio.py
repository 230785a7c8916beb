"""torchaudio's mel spectrograms: set up rightly, and with the defaults that catch people out."""

from collections.abc import Callable

import torch
from torch import Tensor
from torchaudio.compliance import kaldi
from torchaudio.transforms import AmplitudeToDB, MelSpectrogram

import audioref_conformance as ac

FrontEnd = Callable[[Tensor], Tensor]


def _logged(transform: MelSpectrogram) -> FrontEnd:
    return lambda waves: torch.log(1e-5 + transform.to(waves.device)(waves))


@ac.log_mel(mel_scale="htk", norm=None, power=2, window="hann", pad_mode="reflect", log="ln")
def mel_spectrogram(sample_rate: int, n_fft: int, win_length: int, hop_length: int, n_mels: int) -> FrontEnd:
    return _logged(MelSpectrogram(sample_rate, n_fft, win_length, hop_length, n_mels=n_mels))


@ac.log_mel(mel_scale="slaney", norm="slaney", power=2, window="hann", pad_mode="constant", log="ln")
def mel_spectrogram_as_librosa(sample_rate: int, n_fft: int, win_length: int, hop_length: int, n_mels: int) -> FrontEnd:
    options = {"n_mels": n_mels, "mel_scale": "slaney", "norm": "slaney", "pad_mode": "constant"}
    return _logged(MelSpectrogram(sample_rate, n_fft, win_length, hop_length, **options))


@ac.log_mel(sample_rate=24_000, n_fft=2048, win_length=1200, hop_length=300, n_mels=80, mel_scale="htk")
def default_rate_on_24_khz(*_: int) -> FrontEnd:
    """Misuse, and a common one: ``sample_rate`` is left at 16,000."""
    return _logged(MelSpectrogram(n_fft=2048, win_length=1200, hop_length=300, n_mels=80))


@ac.log_mel(sample_rate=16_000, n_fft=400, win_length=400, hop_length=200, n_mels=128, log="db")
def defaults_with_top_db(*_: int) -> FrontEnd:
    """On (B, n_mels, frames), ``AmplitudeToDB`` takes the batch axis for channels."""
    transform = torch.nn.Sequential(MelSpectrogram(), AmplitudeToDB(top_db=80))
    return lambda waves: transform.to(waves.device)(waves)


@ac.log_mel(
    sample_rate=16_000,
    n_fft=512,
    win_length=400,
    hop_length=160,
    n_mels=80,
    f_min=20,
    mel_scale="htk",
    padding="snip",
    batched=False,
    standard=False,
)
def kaldi_fbank(*_: int) -> FrontEnd:
    return lambda wave: kaldi.fbank(wave[None], num_mel_bins=80).T
