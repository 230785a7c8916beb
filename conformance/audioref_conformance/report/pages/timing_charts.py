"""Where the marks of the benchmark charts go, on logarithmic axes. templates/charts.html draws them."""

import math
from collections.abc import Iterable, Sequence

from audioref_conformance.engine.figures import duration
from audioref_conformance.report.pages.timings import Ratio, Timing


class LogAxis:
    """Covers ``values`` and at least a factor of ``least``, so that noise on a flat series stays flat."""

    def __init__(self, values: Iterable[float], least: float = 1) -> None:
        logs = [math.log10(value) for value in values]
        span = max(logs) - min(logs)
        margin = max(0.06 * span, (math.log10(least) - span) / 2, 0.01)
        self.low, self.high = min(logs) - margin, max(logs) + margin

    def share(self, value: float) -> float:
        return (math.log10(value) - self.low) / (self.high - self.low)

    def ticks(self, most: int = 6) -> list[float]:
        decades = range(math.floor(self.low), math.ceil(self.high) + 1)
        for digits in ((1, 2, 5), (1, 3), (1,)):
            ticks = [tick for power in decades for d in digits if 0 <= self.share(tick := float(f"{d}e{power}")) <= 1]
            if len(ticks) <= most:
                return ticks
        stride = math.ceil(len(ticks) / most)
        return [tick for tick in ticks if round(math.log10(tick)) % stride == 0]


def ratio_axis(ratios: Sequence[Ratio]) -> LogAxis:
    return LogAxis([0.5, 2, *(bound for ratio in ratios for bound in (ratio.low, ratio.high))])


class GrowthPlot:
    """Time against size. Positions are pixels from the top left."""

    width, height = 360, 220
    left, right, top, bottom = 58, 336, 10, 178

    def __init__(self, timings: Sequence[Timing]) -> None:
        self.sizes = sorted({timing.size for timing in timings if timing.size})
        self.across = LogAxis(self.sizes)
        self.up = LogAxis((bound for timing in timings for bound in (timing.low, timing.high)), least=5)
        self.by_contender: dict[str, list[Timing]] = {timing.contender: [] for timing in timings}
        for timing in sorted(timings, key=lambda timing: timing.size or 0):
            self.by_contender[timing.contender].append(timing)

    def x(self, size: float) -> float:
        return round(self.left + self.across.share(size) * (self.right - self.left), 1)

    def y(self, seconds: float) -> float:
        return round(self.bottom - self.up.share(seconds) * (self.bottom - self.top), 1)

    def medians(self, timings: Sequence[Timing]) -> list[tuple[float, float]]:
        return [(self.x(timing.size), self.y(timing.median)) for timing in timings if timing.size]

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        """The position of each size, with a label where there is room for one."""
        ticks, labelled_at = [], -math.inf
        for size in self.sizes:
            if has_room := self.x(size) - labelled_at >= 42:
                labelled_at = self.x(size)
            ticks.append((self.x(size), _short(size) if has_room else ""))
        return ticks

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(self.y(tick), duration(tick)) for tick in self.up.ticks()]


def _short(size: float) -> str:
    for suffix, scale, start in (("G", 1e9, 1e9), ("M", 1e6, 1e6), ("k", 1e3, 1e4)):
        if size >= start:
            return f"{size / scale:.3g}{suffix}"
    return f"{size:,g}"
