"""What a loss accumulator must do."""

from audioref_conformance.kinds.meters.accumulator.requirements import means, ranks, reports, values

__all__ = ["means", "ranks", "reports", "values"]
