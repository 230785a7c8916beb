"""Loggers of named losses."""

from audioref_conformance.kinds.accumulator import faults, reference, requirements
from audioref_conformance.kinds.accumulator.contract import KIND as accumulator

__all__ = ["accumulator", "faults", "reference", "requirements"]
