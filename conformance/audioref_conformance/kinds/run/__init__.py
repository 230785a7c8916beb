"""A whole training script, as ``audioref rehearse`` records it."""

from audioref_conformance.kinds.run import faults, requirements
from audioref_conformance.kinds.run.contract import KIND as run

__all__ = ["faults", "requirements", "run"]
