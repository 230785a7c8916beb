"""Losses on waves, frames, labels and critics' scores."""

from audioref_conformance.kinds.signal.audio_loss import baseline, faults, reference, requirements
from audioref_conformance.kinds.signal.audio_loss.contract import KIND as audio_loss

__all__ = ["audio_loss", "baseline", "faults", "reference", "requirements"]
