"""Samplers of single indices."""

from audioref_conformance.kinds.data.sampler import faults, reference, requirements
from audioref_conformance.kinds.data.sampler.contract import KIND as sampler

__all__ = ["faults", "reference", "requirements", "sampler"]
