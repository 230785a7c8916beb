import statistics

import pytest

from audioref_benchmarks import timing


class Machine:
    """A clock that only work moves. Work takes twice as long except between the two given times."""

    def __init__(self, quick_from, quick_until):
        self.now, self.quick_from, self.quick_until = 0.0, quick_from, quick_until

    def perf_counter(self):
        return self.now

    def work(self, seconds):
        self.now += seconds * (1 if self.quick_from <= self.now < self.quick_until else 2)

    def process_time(self):
        return 0

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize("quick_span", [(0, 0.5), (0.3, 0.8), (0.6, 9)])
def test_a_change_of_the_machines_speed_moves_no_row(quick_span, monkeypatch):
    monkeypatch.setattr(timing, "time", machine := Machine(*quick_span))

    def turn(seconds):
        return lambda: timing.time_rounds(lambda: machine.work(seconds))

    rows = timing.time_in_passes([turn(0.01), turn(0.03)])
    assert [statistics.median(durations) for durations in rows] == pytest.approx([0.01, 0.03])


@pytest.mark.parametrize(("each", "fewest", "rounds"), [(0.25, 1, 4), (2, 1, 1), (2, 5, 5), (1e-6, 1, 200)])
def test_rounds_fill_the_time_within_their_limits(each, fewest, rounds, monkeypatch):
    monkeypatch.setattr(timing, "time", machine := Machine(0, 99))
    assert len(timing.time_rounds(lambda: machine.work(each), 0.9, fewest)) == rounds
