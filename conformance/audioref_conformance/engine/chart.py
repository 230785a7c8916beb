"""A small picture of a finding, for the HTML page."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

_MOST_SERIES, _MOST_POINTS = 8, 400


@dataclass(frozen=True)
class Chart:
    """Evidence that is quicker seen than read, such as expected against got.

    Attributes:
        series: By label, 1-D values (a tensor, an array or a list) to draw over 0, 1, 2, …, or a tuple ``(x, y)`` of
            two such. They are read only if the chart ends up in a finding. Long ones are thinned.
        style: ``lines`` joins the values, and ``points`` doesn't.
    """

    title: str
    series: Mapping[str, Any]
    x_label: str = ""
    y_label: str = ""
    style: Literal["lines", "points"] = "lines"

    def to_json(self) -> dict[str, Any]:
        series = [_series(label, values) for label, values in itertools.islice(self.series.items(), _MOST_SERIES)]
        labels = {"title": self.title, "x_label": self.x_label, "y_label": self.y_label}
        return labels | {"style": self.style, "series": series}


def _series(label: str, values: Any) -> dict[str, Any]:
    xs, ys = values if isinstance(values, tuple) else (range(len(values)), values)
    stride = max(1, math.ceil(len(ys) / _MOST_POINTS))
    points = [(float(x), float(y)) for x, y in zip(xs[::stride], ys[::stride], strict=True) if math.isfinite(x)]
    # JSON has no NaN, so it becomes a gap.
    return {"label": str(label), "x": [x for x, _ in points], "y": [y if math.isfinite(y) else None for _, y in points]}
