"""Log-mel front ends."""

from audioref_conformance.kinds.signal.log_mel import baseline, faults, reference, requirements
from audioref_conformance.kinds.signal.log_mel.contract import KIND as log_mel

__all__ = ["baseline", "faults", "log_mel", "reference", "requirements"]
