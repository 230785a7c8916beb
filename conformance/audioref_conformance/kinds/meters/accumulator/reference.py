"""The reference's accumulators as subjects."""

from typing import Any

from hypothesis import strategies as st

from audioref import InfStorageLossAccumulator, LossAccumulator
from audioref_conformance.kinds.meters.accumulator.contract import KIND
from audioref_conformance.kinds.meters.accumulator.driver import Accumulator
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.requirements import SIZES
from audioref_conformance.kinds.toolkit import NotApplicable


@KIND.reference(bounded=True)
def loss_accumulator(size: int) -> Any:
    return LossAccumulator(size)


@KIND.reference(bounded=False)
def inf_storage_loss_accumulator(size: int) -> Any:
    return InfStorageLossAccumulator()


# The tolerance admits a float32 sum of 50 values.
@KIND.baseline(given={"size": SIZES, "values": st.lists(st.floats(0, 100), min_size=1, max_size=50)}, tolerance=1e-5)
def _means(trial: AccumulatorTrial, size: int, values: list[float]) -> tuple[float, float]:
    if trial.traits.decay:
        raise NotApplicable("the reference has no exponential average")
    reference = (loss_accumulator if trial.traits.bounded else inf_storage_loss_accumulator)(size)
    for value in values:
        reference.add_loss("mel", value)
    return Accumulator(trial, size).average_after(values), float(reference.as_dict()["loss_mel"])
