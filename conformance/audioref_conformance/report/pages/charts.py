"""Inline SVG charts on logarithmic axes. A series differs from the others in shape and dash as well as in colour."""

import math
from collections.abc import Iterable, Sequence

from audioref_conformance.report.pages.html_text import escape
from audioref_conformance.report.pages.timings import Ratio, Timing, duration, number

_SHAPES = (
    '<circle r="4.5"/>',
    '<path d="M-4-4h8v8h-8z"/>',
    '<path d="M0-5.5l5.5 9.5h-11z"/>',
    '<path d="M0-5.5l5.5 5.5-5.5 5.5-5.5-5.5z"/>',
    '<path d="M0 5.5l5.5-9.5h-11z"/>',
    '<path d="M-5-1.6h3.4v-3.4h3.2v3.4h3.4v3.2h-3.4v3.4h-3.2v-3.4h-3.4z"/>',
)
_DASHES = ("none", "7 3", "2 3", "9 3 2 3", "4 4")
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 360, 220, 58, 24, 10, 42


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


class Series:
    """The look of each contender of a group, the same in all its charts. Limits are hollow."""

    def __init__(self, timings: Sequence[Timing]) -> None:
        names = dict.fromkeys(timing.contender for timing in timings)
        self._numbers = {name: position for position, name in enumerate(names)}

    def style(self, timing: Timing) -> str:
        return f'class="series s{self._numbers[timing.contender] % len(_SHAPES)} {timing.role}"'

    def shape(self, timing: Timing) -> str:
        return _SHAPES[self._numbers[timing.contender] % len(_SHAPES)]

    def dash(self, timing: Timing) -> str:
        return f'stroke-dasharray="{_DASHES[self._numbers[timing.contender] % len(_DASHES)]}"'


def ratio_axis(axis: LogAxis) -> str:
    labels = "".join(f'<text x="{axis.share(tick):.1%}" y="12">{tick:,g}×</text>' for tick in axis.ticks())
    return f'<svg class="strip axis" aria-hidden="true">{labels}</svg>'


def ratio_strip(axis: LogAxis, series: Series, timing: Timing, ratio: Ratio | None) -> str:
    """One row of a ratio chart. Positions are percentages, so it fits any width without distorting its marker."""
    parts = [
        f'<line class="{"one" if tick == 1 else "grid"}" x1="{x}" x2="{x}" y1="0" y2="100%"/>'
        for tick in axis.ticks()
        if (x := f"{axis.share(tick):.1%}")
    ]
    if ratio:
        low, middle, high = (f"{axis.share(value):.1%}" for value in (ratio.low, ratio.value, ratio.high))
        parts += [
            f"<title>{number(ratio.value)}×, from {number(ratio.low)}× to {number(ratio.high)}×</title>",
            f'<g {series.style(timing)}><line class="whisker" x1="{low}" x2="{high}" y1="50%" y2="50%"/>',
            f'<svg x="{middle}" y="50%">{series.shape(timing)}</svg></g>',
        ]
    return f'<svg class="strip" role="{"img" if ratio else "none"}">{"".join(parts)}</svg>'


def growth_chart(series: Series, title: str, size_label: str, timings: Sequence[Timing]) -> str:
    sizes = sorted({timing.size for timing in timings if timing.size})
    across = LogAxis(sizes)
    up = LogAxis((bound for timing in timings for bound in (timing.low, timing.high)), least=5)

    def x(size: float | None) -> float:
        return round(_LEFT + across.share(size or 1) * (_WIDTH - _LEFT - _RIGHT), 1)

    def y(seconds: float) -> float:
        return round(_HEIGHT - _BOTTOM - up.share(seconds) * (_HEIGHT - _TOP - _BOTTOM), 1)

    parts, legend, labelled_at = [], [], -math.inf
    for tick in up.ticks():
        parts.append(f'<path class="grid" d="M{_LEFT} {y(tick)}H{_WIDTH - _RIGHT}"/>')
        parts.append(f'<text class="end" x="{_LEFT - 6}" y="{y(tick) + 4}">{duration(tick)}</text>')
    for size in sizes:
        parts.append(f'<path class="grid" d="M{x(size)} {_TOP}V{_HEIGHT - _BOTTOM}"/>')
        if x(size) - labelled_at >= 42:
            labelled_at = x(size)
            parts.append(f'<text x="{x(size)}" y="{_HEIGHT - _BOTTOM + 16}">{_short(size)}</text>')
    parts.append(f'<text x="{(_LEFT + _WIDTH - _RIGHT) / 2}" y="{_HEIGHT - 6}">{escape(size_label)}</text>')
    for contender in dict.fromkeys(timing.contender for timing in timings):
        points = sorted((each for each in timings if each.contender == contender), key=lambda each: each.size or 0)
        style, shape, dash = series.style(points[0]), series.shape(points[0]), series.dash(points[0])
        line = " ".join(f"{x(point.size)},{y(point.median)}" for point in points)
        marks = "".join(
            f'<line class="whisker" x1="{x(each.size)}" x2="{x(each.size)}" y1="{y(each.low)}" y2="{y(each.high)}"/>'
            f'<svg x="{x(each.size)}" y="{y(each.median)}">'
            f"<title>{escape(f'{contender}, {each.case}')}: {duration(each.median)}</title>{shape}</svg>"
            for each in points
        )
        parts.append(f'<g {style}><polyline points="{line}" {dash}/>{marks}</g>')
        key = f'<g {style}><polyline points="0,7 36,7" {dash}/><svg x="18" y="7">{shape}</svg></g>'
        legend.append(f'<li><svg class="key" aria-hidden="true">{key}</svg>{escape(contender)}</li>')
    caption = escape(f"Time by {size_label}" + (f": {title}" if title else ""))
    return (
        f"<figure><figcaption>{caption}</figcaption>"
        f'<svg class="growth" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{caption}">{"".join(parts)}</svg>'
        f'<ul class="legend">{"".join(legend)}</ul></figure>'
    )


def _short(size: float) -> str:
    for suffix, scale, start in (("G", 1e9, 1e9), ("M", 1e6, 1e6), ("k", 1e3, 1e4)):
        if size >= start:
            return f"{size / scale:.3g}{suffix}"
    return f"{size:,g}"
