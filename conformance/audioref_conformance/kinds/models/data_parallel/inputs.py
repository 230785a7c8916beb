"""Small modules and inputs that show what a wrapper did with them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

FEATURES = 3
# Probes work in float64 on values below 1e4, so a different order of summation moves them by less than 1e-11.
TOLERANCE = 1e-9


class Probe(nn.Module):
    """A layer that treats rows independently. ``behaviour(replica, *inputs, **kwargs)`` replaces its forward pass.

    A function survives any way of copying a module, so a closure sees every replica.
    """

    seen_mean: Tensor
    calls: Tensor

    def __init__(self, behaviour: Callable[..., Any] | None = None) -> None:
        super().__init__()
        self.behaviour = behaviour or Probe.transform
        self.inner = nn.Linear(FEATURES, 2, dtype=torch.float64)
        self.gain = nn.Parameter(torch.tensor([0.5, -1.5], dtype=torch.float64))
        # Two of one dtype: torch's broadcast to a repeated GPU would alias a buffer that travels alone.
        self.register_buffer("seen_mean", torch.zeros(1, dtype=torch.float64))
        self.register_buffer("calls", torch.zeros(1, dtype=torch.float64))

    def transform(self, x: Tensor) -> Tensor:
        """(B, FEATURES) to (B, 2)."""
        return self.inner(x) * self.gain

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.behaviour(self, *inputs, **kwargs)


def numbered_rows(rows: int, device: torch.device) -> Tensor:
    """(rows, FEATURES) in float64. Column 0 holds each row's number, and the rest is noise."""
    x = torch.randn(rows, FEATURES, dtype=torch.float64)
    x[:, 0] = torch.arange(rows)
    return x.to(device)


def row_numbers(chunk: Tensor) -> list[int]:
    return [round(number) for number in chunk[:, 0].tolist()]
