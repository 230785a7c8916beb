"""Losses between two batches of waves."""

from audioref_conformance.kinds.signal.audio_loss import faults, reference, requirements
from audioref_conformance.kinds.signal.audio_loss.contract import KIND as audio_loss

__all__ = ["audio_loss", "faults", "reference", "requirements"]
