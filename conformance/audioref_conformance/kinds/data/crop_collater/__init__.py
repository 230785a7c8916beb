"""Collaters that cut a random, frame-aligned crop out of each recording."""

from audioref_conformance.kinds.data.crop_collater import faults, reference, requirements
from audioref_conformance.kinds.data.crop_collater.contract import KIND as crop_collater

__all__ = ["crop_collater", "faults", "reference", "requirements"]
