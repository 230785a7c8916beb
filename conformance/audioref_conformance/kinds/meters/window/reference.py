"""The reference's window as a subject."""

from typing import Any

from hypothesis import strategies as st

from audioref import ValueWindow
from audioref_conformance.kinds.meters.requirements import SIZES
from audioref_conformance.kinds.meters.traits import MeterTrial
from audioref_conformance.kinds.meters.window.contract import KIND
from audioref_conformance.kinds.meters.window.driver import Window
from audioref_conformance.kinds.toolkit import NotApplicable


@KIND.reference()
def value_window(size: int) -> Any:
    return ValueWindow(size)


# The tolerance admits a float32 sum of 50 values.
@KIND.baseline(given={"size": SIZES, "values": st.lists(st.floats(0, 100), min_size=1, max_size=50)}, tolerance=1e-5)
def _averages(trial: MeterTrial, size: int, values: list[float]) -> tuple[list[float], ...]:
    if trial.traits.decay:
        raise NotApplicable("the reference has no exponential average")

    window, reference = Window(trial, size), ValueWindow(size if trial.traits.bounded else len(values))
    got, expected = [], []
    for value in values:
        window.add(value)
        reference.append(value)
        got.append(window.average())
        expected.append(float(reference.average))
    return got, expected
