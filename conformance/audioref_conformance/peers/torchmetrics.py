"""torchmetrics' RunningMean."""

from typing import Any

import torch
from torchmetrics.aggregation import RunningMean

import audioref_conformance as ac


@ac.window()
class running_mean:
    def __init__(self, size: int) -> None:
        self.metric = RunningMean(window=size)
        self.reset = self.metric.reset

    def append(self, x: Any) -> None:
        if torch.is_tensor(x) and x.device != self.metric.device:
            self.metric.to(x.device)
        self.metric.update(x)

    @property
    def average(self) -> Any:
        return self.metric.compute()
