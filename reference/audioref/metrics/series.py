"""The values stored under one name of a loss accumulator."""

from collections import deque

import torch
from torch import Tensor


class Series:
    """Flat copies of the last ``size`` values, or of all, left on their device so that adding never waits for it.

    Args:
        size: How many values to keep; None keeps all.
        sum_only: Whether only the sum is ever read. An unbounded series then keeps nothing else.
    """

    def __init__(self, size: int | None, sum_only: bool) -> None:
        self.parts: deque[Tensor] = deque(maxlen=size)
        self.added = 0
        self._folds = sum_only and size is None

    def add(self, value: Tensor) -> None:
        # Half-precision sums overflow, and Apple's GPUs have no float64.
        wide = value.to(torch.float32 if value.is_mps else torch.float64, copy=True).flatten()
        devices = [part.device for part in self.parts] if self._folds else []
        if wide.device in devices:
            place = devices.index(wide.device)
            self.parts[place] = self.parts[place] + wide
        else:
            self.parts.append(wide)
        self.added += 1

    @property
    def count(self) -> int:
        return self.added if self._folds else len(self.parts)

    def joined(self) -> Tensor:
        """The stored parts as one float64 vector on the CPU, oldest first."""
        device = self.parts[-1].device
        return torch.cat([part.to(device, self.parts[-1].dtype) for part in self.parts]).cpu().double()
