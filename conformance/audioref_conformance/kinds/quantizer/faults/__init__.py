"""Broken quantisers, each one step away from a sound one."""

from audioref_conformance.kinds.quantizer.faults import calls, ranks, training

FAULTS = [value for module in (calls, training, ranks) for value in vars(module).values() if hasattr(value, "catches")]
