"""Encoders, front ends, pooling and normalisers that take a padded batch."""

from audioref_conformance.kinds.models.padded_module import baseline, faults, reference, requirements
from audioref_conformance.kinds.models.padded_module.contract import KIND as padded_module

__all__ = ["baseline", "faults", "padded_module", "reference", "requirements"]
