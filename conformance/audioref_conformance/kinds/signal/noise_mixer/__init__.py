"""Adding noise at a signal-to-noise ratio."""

from audioref_conformance.kinds.signal.noise_mixer import faults, reference, requirements
from audioref_conformance.kinds.signal.noise_mixer.contract import KIND as noise_mixer

__all__ = ["faults", "noise_mixer", "reference", "requirements"]
