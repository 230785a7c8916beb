"""Broken loaders."""

from audioref_conformance.kinds.data.loader.contract import KIND
from audioref_conformance.kinds.data.training_loop.faults import FAULTS

for _fault in FAULTS:
    _catches = ["distinct_randomness" if name == "distinct_workers" else name for name in _fault.catches]
    KIND.fault(*_catches, **_fault.traits)(_fault.build)
