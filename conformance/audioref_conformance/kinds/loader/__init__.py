"""Loaders: a dataset sharded over ranks, shuffled, batched by workers, and resumed."""

from audioref_conformance.kinds.loader import faults, reference, requirements
from audioref_conformance.kinds.loader.contract import KIND as loader

__all__ = ["faults", "loader", "reference", "requirements"]
