"""Spectral losses between waveforms."""

from audioref.losses.mel import MelLoss
from audioref.losses.stft import MultiResolutionSTFTLoss

__all__ = ["MelLoss", "MultiResolutionSTFTLoss"]
