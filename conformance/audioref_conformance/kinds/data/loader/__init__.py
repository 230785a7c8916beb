"""Loaders: a dataset sharded over ranks, shuffled, batched by workers, and resumed."""

from audioref_conformance.kinds.data.loader import faults, hints, reference, requirements
from audioref_conformance.kinds.data.loader.contract import KIND as loader

__all__ = ["faults", "hints", "loader", "reference", "requirements"]
