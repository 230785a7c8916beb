"""Loggers of named losses."""

from audioref_conformance.kinds.meters.accumulator import faults, reference, requirements
from audioref_conformance.kinds.meters.accumulator.contract import KIND as accumulator

__all__ = ["accumulator", "faults", "reference", "requirements"]
