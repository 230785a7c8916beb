"""SpecAugment and other masks over spans of features."""

from audioref_conformance.kinds.signal.span_masker import faults, reference, requirements
from audioref_conformance.kinds.signal.span_masker.contract import KIND as span_masker

__all__ = ["faults", "reference", "requirements", "span_masker"]
