"""Where the marks of a finding's chart go, on linear axes. templates/charts.html draws them."""

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from audioref_conformance.report.pages.formats import Chart, Series

_CHARACTER_WIDTH = 7
_MARKERS_ON_A_LINE = 5


class LinearAxis:
    """Covers ``values`` with at most ``most`` round ticks.

    It works in decimals, where ticks are exact and the span between any two floats neither overflows nor vanishes.
    """

    def __init__(self, values: Sequence[float], most: int = 6) -> None:
        low, high = Decimal(repr(min(values, default=0))), Decimal(repr(max(values, default=1)))
        is_whole = all(value == int(value) for value in values)
        if low == high:
            margin = max(abs(low) / 10, Decimal(1)) if is_whole else abs(low) / 10
            low, high = low - margin, high + margin
        margin = (high - low) / 25
        self.low, self.span = low - margin, high - low + 2 * margin
        power = (self.span / most).adjusted()
        steps = (Decimal(digit).scaleb(max(power, 0) if is_whole else power) for digit in (1, 2, 5, 10))
        step = next(step for step in steps if self.span / step < most).normalize()
        multiples = range(math.ceil(self.low / step), math.floor((self.low + self.span) / step) + 1)
        self.ticks = [multiple * step for multiple in multiples]
        is_ordinary = -4 <= max(abs(low), abs(high)).adjusted() < 7
        self.labels = [f"{tick:,f}" if is_ordinary else f"{tick.normalize():e}" if tick else "0" for tick in self.ticks]
        self.label_width = _CHARACTER_WIDTH * max(map(len, self.labels), default=0)

    def share(self, value: float | Decimal) -> float:
        return float((Decimal(str(value)) - self.low) / self.span)


class Trace(NamedTuple):
    """One series in pixels: its unbroken ``lines``, the points that get a marker, and how heavy each is drawn."""

    label: str
    lines: list[list[tuple[float, float]]]
    markers: list[tuple[float, float]]
    line_width: float
    marker_scale: float


class EvidencePlot:
    """Each series is thinner and smaller than the one under it, so that all show where they coincide."""

    width, height = 480, 230
    top, bottom = 26, 188

    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self._across = LinearAxis([x for series in chart.series for x in series.x], most=8)
        self._up = LinearAxis([y for series in chart.series for y in series.y if y is not None])
        self.left = max(self._up.label_width + 10, self._across.label_width // 2)
        self.right = self.width - self._across.label_width // 2 - 4
        needed = len(self._across.ticks) * (self._across.label_width + 8)
        stride = math.ceil(needed / (self.right - self.left)) or 1
        self.x_ticks = list(zip(map(self.x, self._across.ticks), self._across.labels, strict=True))[::stride]
        self.y_ticks = list(zip(map(self.y, self._up.ticks), self._up.labels, strict=True))
        self.traces = [self._trace(position, series) for position, series in enumerate(chart.series)]

    def x(self, value: float | Decimal) -> float:
        return round(self.left + self._across.share(value) * (self.right - self.left), 1)

    def y(self, value: float | Decimal) -> float:
        return round(self.bottom - self._up.share(value) * (self.bottom - self.top), 1)

    def _trace(self, position: int, series: Series) -> Trace:
        count = len(self._chart.series)
        depth = (count - 1 - position) / max(count - 1, 1)  # 0 for the series in front, 1 for the one at the back
        runs = groupby(zip(series.x, series.y, strict=True), key=lambda point: point[1] is None)
        lines = [[(self.x(x), self.y(y)) for x, y in run if y is not None] for is_gap, run in runs if not is_gap]
        points = [point for line in lines for point in line]
        label = series.label if points else f"{series.label} (no values)"
        is_crowded = self._chart.style == "points" and max(len(each.x) for each in self._chart.series) > 50
        scale = round((0.4 if is_crowded else 0.7) * (1 + depth * min(count, 5) / 2.5), 2)
        if self._chart.style == "points":
            return Trace(label, [], points, 0, scale)
        # The series take turns along a line, and a point between two gaps has nothing but its marker.
        stride = max(len(points) // _MARKERS_ON_A_LINE, 1)
        alone = [line[0] for line in lines if len(set(line)) == 1]
        markers = list(dict.fromkeys(points[stride * position // count :: stride] + alone))
        return Trace(label, lines, markers, round(1.6 + 3.4 * depth, 1), scale)
