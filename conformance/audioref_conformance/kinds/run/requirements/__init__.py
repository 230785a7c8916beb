"""The requirements of a run, by topic. Each takes a ``Rehearsal``."""

# isort: off
from audioref_conformance.kinds.run.requirements import finishing, ranks, optimizers, modes, data, draws, resuming
from audioref_conformance.kinds.run.requirements import losses, probes, recordings, memory

__all__ = [
    "data",
    "draws",
    "finishing",
    "losses",
    "memory",
    "modes",
    "optimizers",
    "probes",
    "ranks",
    "recordings",
    "resuming",
]
