"""Broken quantisers, each one step away from a sound one."""

from audioref_conformance.kinds.quantizer.faults import calls, ranks, training, waits

__all__ = ["calls", "ranks", "training", "waits"]
