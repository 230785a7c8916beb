"""Sound windows that share no habit with the reference."""

from collections import deque

import numpy as np

import audioref_conformance as ac


@ac.window()
class raises_when_empty(deque):
    """Inherits a ``count`` method that has nothing to do with the contract's."""

    def __init__(self, size):
        super().__init__(maxlen=size)

    def average(self):
        return sum(self) / len(self)


@ac.window()
class float32_ring:
    def __init__(self, size):
        self.ring, self.seen = np.full(size, np.nan, np.float32), 0

    def append(self, x):
        if not np.isfinite(x):
            raise ValueError("not finite")
        self.ring[self.seen % len(self.ring)] = x
        self.seen += 1

    @property
    def average(self):
        return np.nanmean(self.ring)


@ac.window(bounded=False)
class weighted_totals:
    def __init__(self, size):
        self.sum = self.count = 0

    def append(self, x, weight=1):
        self.sum, self.count = self.sum + x * weight, self.count + weight

    def average(self):
        return self.sum / self.count


@ac.window(decay=0.8)
class plain_mean_then_exponential:
    def __init__(self, size):
        self.average = self.count = 0

    def append(self, x):
        self.count += 1
        share = min(0.8, 1 - 1 / self.count)
        self.average = share * self.average + (1 - share) * x
