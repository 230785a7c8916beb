"""Stacks of quantisers, each coding what the earlier ones left."""

from audioref_conformance.kinds.residual_quantizer import faults, reference, requirements, waits
from audioref_conformance.kinds.residual_quantizer.contract import KIND as residual_quantizer

__all__ = ["faults", "reference", "requirements", "residual_quantizer", "waits"]
