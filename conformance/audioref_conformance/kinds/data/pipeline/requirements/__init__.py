"""What a pipeline must do."""

from audioref_conformance.kinds.data.pipeline.requirements import batches, draws, order, resuming, shares

__all__ = ["batches", "draws", "order", "resuming", "shares"]
