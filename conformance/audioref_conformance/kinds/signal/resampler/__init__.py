"""Resamplers: a wave at one rate to the same sound at another."""

from audioref_conformance.kinds.signal.resampler import faults, reference, requirements
from audioref_conformance.kinds.signal.resampler.contract import KIND as resampler

__all__ = ["faults", "reference", "requirements", "resampler"]
