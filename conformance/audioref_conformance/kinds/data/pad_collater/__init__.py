"""Collaters that pad sequences of different lengths into one batch."""

from audioref_conformance.kinds.data.pad_collater import faults, reference, requirements
from audioref_conformance.kinds.data.pad_collater.contract import KIND as pad_collater

__all__ = ["faults", "pad_collater", "reference", "requirements"]
