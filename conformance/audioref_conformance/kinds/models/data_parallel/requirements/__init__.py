"""What a data-parallel wrapper must do."""

# isort: off
from audioref_conformance.kinds.models.data_parallel.requirements import results, state, placement

__all__ = ["placement", "results", "state"]
