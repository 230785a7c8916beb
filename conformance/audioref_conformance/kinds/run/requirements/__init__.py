"""The requirements of a run, by topic. Each takes a ``Rehearsal``."""

# isort: off
from audioref_conformance.kinds.run.requirements import finishing, ranks, optimizers, schedules, modes, data, draws
from audioref_conformance.kinds.run.requirements import resumed_state, resumed_rates, resumed_data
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
    "resumed_data",
    "resumed_rates",
    "resumed_state",
    "schedules",
]
