"""Vector quantisers with one learned codebook."""

from audioref_conformance.kinds.quantizer import faults, reference, requirements
from audioref_conformance.kinds.quantizer.contract import KIND as quantizer

__all__ = ["faults", "quantizer", "reference", "requirements"]
