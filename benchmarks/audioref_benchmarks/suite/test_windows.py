"""Metric windows beside torchmetrics'."""

from collections.abc import Callable
from typing import Any

import pytest

from audioref import ValueWindow
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.shared import peer
from audioref_conformance import Subject

pytestmark = pytest.mark.kind("window")
APPENDS = 1000


def time_appends(measure: Measure, size: int, contender: str, role: str, append: Callable[[float], object]) -> None:
    def work() -> None:
        for step in range(APPENDS):
            append(step / 7)

    row: dict[str, Any] = {"case": f"window of {size:,}", "size": size, "size_label": "window size"}
    measure(work, group="window: 1,000 appends", contender=contender, role=role, **row)
    measure.rate("appends per second", APPENDS)


def filled(window: Any, size: int) -> Any:
    for _ in range(size):
        window.append(1.0)
    return window


@pytest.mark.parametrize("size", [pytest.param(100, marks=pytest.mark.beside_subjects), 100_000])
def test_reference(measure: Measure, size: int) -> None:
    window = filled(ValueWindow(size), size)
    time_appends(measure, size, "audioref", "reference", window.append)
    assert window.count == size


@pytest.mark.beside_subjects
def test_torchmetrics(measure: Measure) -> None:
    # Only at the small size: it registers two states for each place in the window.
    metric = peer("torchmetrics.aggregation").RunningMean(100)
    time_appends(measure, 100, "torchmetrics RunningMean", "peer", metric.update)
    assert float(metric.compute()) == pytest.approx(949.5 / 7)


def test_subject(measure: Measure, subject: Subject) -> None:
    window = filled(subject(100), 100)
    time_appends(measure, 100, subject.name, "subject", window.append)
    assert float(window.average() if callable(window.average) else window.average) > 1
