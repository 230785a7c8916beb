"""Quantisers and codecs of any design, judged by their tokens."""

from audioref_conformance.kinds.codes.tokenizer import baseline, faults, reference, requirements
from audioref_conformance.kinds.codes.tokenizer.contract import KIND as tokenizer

__all__ = ["baseline", "faults", "reference", "requirements", "tokenizer"]
