"""The reference's losses as subjects."""

from typing import Any

from audioref import MelLoss, MultiResolutionSTFTLoss
from audioref_conformance.kinds.signal.audio_loss.contract import KIND


@KIND.reference(length=4096)
def mel_loss() -> Any:
    return MelLoss()


@KIND.reference(length=4096)
def multi_resolution_stft_loss() -> Any:
    return MultiResolutionSTFTLoss()
