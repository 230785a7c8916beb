"""The contract of a logger of named losses."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from audioref_conformance.kinds.accumulator.traits import AccumulatorTraits, AccumulatorTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, brief, expect, require_attributes


def reported(trial: AccumulatorTrial, report: Mapping[str, Any], name: str) -> Any:
    """The entry of the loss ``name``."""
    key = trial.traits.prefix + name
    expect(key in report, f"as_dict() has no key {key!r}, only {brief(list(report))}")
    return report[key]


def smoke(trial: AccumulatorTrial) -> None:
    accumulator = trial.call(3)
    require_attributes(accumulator, "add_loss", "as_dict")
    accumulator.add_loss("mel", torch.tensor(1.0, device=trial.device))
    report = accumulator.as_dict()
    if not isinstance(report, Mapping):
        raise AdapterError(f"as_dict() returned {type(report).__name__}, not a dict")
    if f"{trial.traits.prefix}mel" not in report:
        keys = brief(list(report))
        raise AdapterError(f"after add_loss('mel', …) the keys are {keys}; declare their beginning as the trait prefix")


KIND = Kind(
    name="accumulator",
    summary="Collects named losses, histograms and counters between log lines.",
    arguments=("size",),
    returns=(
        "an object with `add_loss(name, value)` and `as_dict()`, optionally with `increment_metric(name)` and an "
        "`all_reduce()` that gives the dict of all ranks"
    ),
    smoke=smoke,
    traits=AccumulatorTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)
