"""Running means."""

from audioref_conformance.kinds.meters.window import faults, reference, requirements
from audioref_conformance.kinds.meters.window.contract import KIND as window

__all__ = ["faults", "reference", "requirements", "window"]
