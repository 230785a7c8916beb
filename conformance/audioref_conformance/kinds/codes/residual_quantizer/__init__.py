"""Stacks of quantisers, each coding what the earlier ones left."""

from audioref_conformance.kinds.codes.residual_quantizer import faults, hints, reference, requirements
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND as residual_quantizer

__all__ = ["faults", "hints", "reference", "requirements", "residual_quantizer"]
