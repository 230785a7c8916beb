"""What a sampler must do."""

from audioref_conformance.kinds.data.sampler.requirements import coverage, order, streams

__all__ = ["coverage", "order", "streams"]
