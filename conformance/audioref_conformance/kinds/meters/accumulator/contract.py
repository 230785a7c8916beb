"""The contract of a logger of named losses."""

from collections.abc import Mapping
from pathlib import Path

from audioref_conformance.kinds.meters.accumulator.feeding import add, build
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTraits, AccumulatorTrial
from audioref_conformance.kinds.meters.metering import check_decay
from audioref_conformance.kinds.toolkit import AdapterError, Kind, brief, require_attributes


def smoke(trial: AccumulatorTrial) -> None:
    check_decay(trial)
    accumulator = build(trial, 3)
    require_attributes(accumulator, "add_loss", "as_dict")
    add(trial, accumulator, "mel", 1.0)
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
        "an object with `add_loss(name, value)` and `as_dict()`, optionally with a `weight` for `add_loss`, "
        "`increment_metric(name)`, and an `all_reduce()` that gives the dict of all ranks"
    ),
    smoke=smoke,
    traits=AccumulatorTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)
