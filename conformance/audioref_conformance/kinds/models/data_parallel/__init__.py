"""Wrappers that split a batch over the devices of one process."""

from audioref_conformance.kinds.models.data_parallel import faults, reference, requirements
from audioref_conformance.kinds.models.data_parallel.contract import KIND as data_parallel

__all__ = ["data_parallel", "faults", "reference", "requirements"]
