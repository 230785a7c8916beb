"""Metric windows beside torchmetrics'."""

import pytest

from audioref import ValueWindow

APPENDS = 1000


def time_appends(measure, size, contender, role, append):
    def work():
        for step in range(APPENDS):
            append(step / 7)

    row = {"case": f"window of {size:,}", "size": size, "size_label": "window size"}
    measure(work, group="window: 1,000 appends", contender=contender, role=role, **row)
    measure.rate("appends per second", APPENDS)


def filled(window, size):
    for _ in range(size):
        window.append(1.0)
    return window


@pytest.mark.parametrize("size", [100, 100_000])
def test_reference(measure, size):
    window = filled(ValueWindow(size), size)
    time_appends(measure, size, "audioref", "reference", window.append)
    assert window.count == size


def test_torchmetrics(measure):
    # Only at the small size: it registers two states for each place in the window.
    metric = pytest.importorskip("torchmetrics.aggregation").RunningMean(100)
    time_appends(measure, 100, "torchmetrics RunningMean", "peer", metric.update)
    assert float(metric.compute()) == pytest.approx(949.5 / 7)


@pytest.mark.subjects("window")
def test_subject(measure, subject):
    window = filled(subject(100), 100)
    time_appends(measure, 100, subject.name, "subject", window.append)
    assert float(window.average() if callable(window.average) else window.average) > 1
