"""Whisper's log-mel front end."""

from typing import Any

from whisper.audio import log_mel_spectrogram

import audioref_conformance as ac

_WHISPER: dict[str, Any] = {
    "sample_rate": 16_000,
    "n_fft": 400,
    "win_length": 400,
    "hop_length": 160,
    "n_mels": 80,
    "drops_last_frame": True,
    "mel_scale": "slaney",
    "norm": "slaney",
    "log": "log10",
    "mean": -4,
    "std": 4,
    "floor": 1e-10,
}


@ac.log_mel(**_WHISPER, batched=False)
def whisper_one_clip(*_: int) -> Any:
    return log_mel_spectrogram


@ac.log_mel(**_WHISPER)
def whisper_on_a_batch(*_: int) -> Any:
    """It takes a batch, but then floors every clip at 80 dB below the loudest of them all."""
    return log_mel_spectrogram
