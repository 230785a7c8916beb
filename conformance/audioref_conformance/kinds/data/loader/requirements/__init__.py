"""The rules for loaders."""

from audioref_conformance.kinds.data.loader.requirements import coverage, draws, order, resuming, workers

__all__ = ["coverage", "draws", "order", "resuming", "workers"]
