"""What a loader and a pipeline must both do. Each file adds its requirements to ``SHARED``."""

from audioref_conformance.kinds.data.training_loop.driver import SHARED
from audioref_conformance.kinds.data.training_loop.requirements import coverage, draws, order, resuming, workers

__all__ = ["SHARED", "coverage", "draws", "order", "resuming", "workers"]
