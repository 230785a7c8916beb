"""The values stored under one name of a loss accumulator."""

from collections import deque

import torch
from torch import Tensor


class Series:
    """Flat copies of the last ``size`` values, or of all, left on their device so that adding never waits for it.

    Args:
        size: How many values to keep; None keeps all.
        sum_only: Whether only the sum is ever read. An unbounded series then keeps nothing else.

    Attributes:
        weights: The values' weights, kept in the same way; ``parts`` then holds value × weight. None while all are 1.
    """

    weights: "Series | None" = None

    def __init__(self, size: int | None, sum_only: bool) -> None:
        self.parts: deque[Tensor] = deque(maxlen=size)
        self.added = 0
        self._folds = sum_only and size is None

    def add(self, value: Tensor, weight: Tensor | None = None) -> None:
        # Half-precision sums overflow, and Apple's GPUs have no float64.
        wide = value.to(torch.float32 if value.is_mps else torch.float64, copy=True).flatten()
        if weight is not None or self.weights is not None:
            wide = self._weighed(wide, torch.ones((), device="cpu") if weight is None else weight)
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

    def total_weight(self) -> float:
        return self.count if self.weights is None else float(self.weights.joined().sum())

    def joined(self) -> Tensor:
        """The stored parts as one float64 vector on the CPU, oldest first."""
        device = self.parts[-1].device
        return torch.cat([part.to(device, self.parts[-1].dtype) for part in self.parts]).cpu().double()

    def _weighed(self, wide: Tensor, weight: Tensor) -> Tensor:
        """``wide`` × ``weight``, after recording the weight."""
        if self.weights is None:
            self.weights = Series(self.parts.maxlen, sum_only=True)
            for earlier in [self.added] if self._folds else [1] * len(self.parts):
                self.weights.add(torch.tensor(earlier, device="cpu"))
        # A CPU tensor of shape () can multiply one on any device, with no transfer.
        dtype = torch.float32 if weight.is_mps else wide.dtype
        factor = weight.to(dtype)
        product = wide.to(dtype).reshape(()) * factor
        # The mean over an empty batch is NaN, and must count for nothing.
        product = torch.where(torch.ones_like(product) * factor == 0, 0, product)
        self.weights.add(weight)
        return product.flatten()
