"""The reference's window as a subject."""

from typing import Any

from hypothesis import strategies as st

from audioref import ValueWindow
from audioref_conformance.kinds.meters.metering import SIZES
from audioref_conformance.kinds.meters.window.contract import KIND, WindowTrial, reading
from audioref_conformance.kinds.toolkit import NotApplicable


@KIND.reference()
def value_window(size: int) -> Any:
    return ValueWindow(size)


# The tolerance admits a float32 sum of 50 values.
@KIND.baseline(given={"size": SIZES, "values": st.lists(st.floats(0, 100), min_size=1, max_size=50)}, tolerance=1e-5)
def _averages(trial: WindowTrial, size: int, values: list[float]) -> tuple[list[float], ...]:
    if trial.traits.decay:
        raise NotApplicable("the reference has no exponential average")

    def averages(window: Any) -> list[float]:
        readings = []
        for value in values:
            window.append(value)
            readings.append(reading(window, "average"))
        return readings

    return averages(trial.call(size)), averages(ValueWindow(size if trial.traits.bounded else len(values)))
