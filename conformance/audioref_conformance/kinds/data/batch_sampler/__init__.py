"""Samplers of batches of varying length."""

from audioref_conformance.kinds.data.batch_sampler import faults, hints, reference, requirements
from audioref_conformance.kinds.data.batch_sampler.contract import KIND as batch_sampler

__all__ = ["batch_sampler", "faults", "hints", "reference", "requirements"]
