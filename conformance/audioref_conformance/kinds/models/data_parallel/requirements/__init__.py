"""The rules for data-parallel wrappers. Importing a module registers its rules."""

from audioref_conformance.kinds.models.data_parallel.requirements import results, state, where

__all__ = ["results", "state", "where"]
