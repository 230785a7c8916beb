"""ignite's RunningAverage and Average, one for each name."""

from collections import defaultdict
from typing import Any

from ignite.metrics import Average, RunningAverage

import audioref_conformance as ac

DECAY = 0.98


@ac.accumulator(decay=DECAY, histograms=False, prefix="")
class running_average:
    def __init__(self, size: int) -> None:
        self.metrics: defaultdict[str, Any] = defaultdict(
            lambda: RunningAverage(alpha=DECAY, output_transform=lambda output: output, device="cpu")
        )
        self.report: dict[str, Any] = {}

    def add_loss(self, name: str, value: Any) -> None:
        # An engine calls both once in each step, and old releases move the average in the second.
        self.metrics[name].update(value)
        self.report[name] = self.metrics[name].compute()

    def as_dict(self) -> dict[str, Any]:
        return dict(self.report)


@ac.accumulator(bounded=False, histograms=False, prefix="")
class average:
    def __init__(self, size: int) -> None:
        self.metrics: defaultdict[str, Any] = defaultdict(lambda: Average(device="cpu"))

    def add_loss(self, name: str, value: Any) -> None:
        self.metrics[name].update(value)

    def as_dict(self) -> dict[str, Any]:
        return {name: metric.compute() for name, metric in self.metrics.items()}
