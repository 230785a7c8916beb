"""Collaters that stack items of one shape and leave out those that could not be read."""

from audioref_conformance.kinds.data.stack_collater import faults, reference, requirements
from audioref_conformance.kinds.data.stack_collater.contract import KIND as stack_collater

__all__ = ["faults", "reference", "requirements", "stack_collater"]
