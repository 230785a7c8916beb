"""Samplers of single indices."""

from audioref_conformance.kinds.data.sampler import faults, hints, reference, requirements
from audioref_conformance.kinds.data.sampler.contract import KIND as sampler

__all__ = ["faults", "hints", "reference", "requirements", "sampler"]
