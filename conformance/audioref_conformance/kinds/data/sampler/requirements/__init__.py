"""What a sampler must do."""

from audioref_conformance.kinds.data.sampler.requirements import coverage, order, resuming, streams

__all__ = ["coverage", "order", "resuming", "streams"]
