"""Readers of fixed-length clips from audio files."""

from audioref_conformance.kinds.data.clip_reader import faults, reference, requirements
from audioref_conformance.kinds.data.clip_reader.contract import KIND as clip_reader

__all__ = ["clip_reader", "faults", "reference", "requirements"]
