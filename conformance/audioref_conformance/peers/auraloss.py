"""auraloss's losses, with their defaults. They take (B, channels, T)."""

from typing import Any

from auraloss import freq, time

import audioref_conformance as ac


def _on_mono(loss: Any) -> Any:
    return lambda estimate, target: loss(estimate[:, None], target[:, None])


@ac.audio_loss()
def spectral_convergence() -> Any:
    return _on_mono(freq.STFTLoss(w_sc=1, w_log_mag=0))


@ac.audio_loss()
def log_magnitude() -> Any:
    return _on_mono(freq.STFTLoss(w_sc=0, w_log_mag=1))


@ac.audio_loss()
def multi_resolution_stft() -> Any:
    return _on_mono(freq.MultiResolutionSTFTLoss())


@ac.audio_loss()
def si_sdr() -> Any:
    return _on_mono(time.SISDRLoss())


@ac.audio_loss()
def error_to_signal() -> Any:
    return _on_mono(time.ESRLoss())
