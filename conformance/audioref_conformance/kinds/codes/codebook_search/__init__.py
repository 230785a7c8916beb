"""Searches for the nearest code."""

from audioref_conformance.kinds.codes.codebook_search import faults, reference, requirements
from audioref_conformance.kinds.codes.codebook_search.contract import KIND as codebook_search

__all__ = ["codebook_search", "faults", "reference", "requirements"]
