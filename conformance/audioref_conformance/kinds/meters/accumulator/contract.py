"""The contract of a logger of named losses."""

from audioref_conformance.kinds.meters.accumulator.driver import Accumulator
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTraits, AccumulatorTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, brief, require_attributes, template_beside


def smoke(trial: AccumulatorTrial) -> None:
    require_attributes(trial.call(3), "add_loss", "as_dict")
    accumulator = Accumulator(trial, 3)
    accumulator.add(1.0)
    report = accumulator.report()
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
    template=template_beside(__file__),
)
