"""Stores of preprocessed items, read by position."""

from audioref_conformance.kinds.data.record_store import faults, reference, requirements
from audioref_conformance.kinds.data.record_store.contract import KIND as record_store

__all__ = ["faults", "record_store", "reference", "requirements"]
