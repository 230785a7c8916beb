"""The rules for loaders."""

from audioref_conformance.kinds.loader.requirements import ranks, resuming, workers

__all__ = ["ranks", "resuming", "workers"]
