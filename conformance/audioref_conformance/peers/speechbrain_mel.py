"""SpeechBrain's Fbank, whose triangles are symmetric in hertz."""

from typing import Any

import torch
from speechbrain.lobes.features import Fbank

import audioref_conformance as ac


def _fbank(sample_rate: int, n_fft: int, win_length: int, hop_length: int, n_mels: int) -> Fbank:
    milliseconds = {"win_length": 1000 * win_length / sample_rate, "hop_length": 1000 * hop_length / sample_rate}
    return Fbank(sample_rate=sample_rate, n_fft=n_fft, n_mels=n_mels, **milliseconds)


def _filters(*settings: int) -> torch.Tensor:
    """The filterbank's answer to one bin at a time."""
    filterbank = _fbank(*settings).compute_fbanks
    filterbank.log_mel = False
    return filterbank(torch.eye(settings[1] // 2 + 1)[None])[0]


@ac.log_mel(filters=_filters, window="hamming", pad_mode="constant", power=2, log="db", floor=1e-10, loss=True)
def fbank(*settings: int) -> Any:
    module = _fbank(*settings)
    return lambda waves: module.to(waves.device)(waves).transpose(1, 2)
