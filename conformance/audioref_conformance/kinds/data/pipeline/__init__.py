"""Pipelines: the user's own dataset, sampler, collater and loader together, over real files."""

from audioref_conformance.kinds.data.pipeline import faults, reference, requirements
from audioref_conformance.kinds.data.pipeline.contract import KIND as pipeline

__all__ = ["faults", "pipeline", "reference", "requirements"]
