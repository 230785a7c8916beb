"""Vector quantisers with one learned codebook."""

from audioref_conformance.kinds.codes.quantizer import faults, hints, reference, requirements
from audioref_conformance.kinds.codes.quantizer.contract import KIND as quantizer

__all__ = ["faults", "hints", "quantizer", "reference", "requirements"]
