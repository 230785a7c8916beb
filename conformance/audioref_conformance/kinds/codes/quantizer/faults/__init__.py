"""Broken quantisers, each one step away from a sound one."""

from audioref_conformance.kinds.codes.quantizer.faults import calls, masks, ranks, state, training, waits

__all__ = ["calls", "masks", "ranks", "state", "training", "waits"]
