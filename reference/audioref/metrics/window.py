"""The mean of the last N numbers."""

import math
from collections import Counter, deque
from typing import SupportsFloat

from audioref._arguments import check_int
from audioref.metrics.values import real_scalar

__all__ = ["ValueWindow"]

# Every finite float is a whole multiple of 2**-1074. Summed in that unit, values leave no rounding behind them.
_UNITS_IN_ONE = 2**1074


class ValueWindow:
    """The sum, count and average of the last ``window_size`` values. Appending and reading are O(1), and exact."""

    def __init__(self, window_size: int = 100) -> None:
        self.window_size = check_int("window_size", window_size, minimum=1)
        self.reset()

    def reset(self) -> None:
        self._values: deque[float] = deque()
        self._units = 0
        self._non_finite: Counter[str] = Counter()

    def append(self, x: SupportsFloat) -> None:
        """Add a number or a one-element tensor. Reading a CUDA tensor waits for its device."""
        value = float(x if isinstance(x, float | int) else real_scalar("x", x))
        self._values.append(value)
        self._tally(value, 1)
        if len(self._values) > self.window_size:
            self._tally(self._values.popleft(), -1)

    @property
    def count(self) -> int:
        return len(self._values)

    @property
    def sum(self) -> float:
        return self._total_over(1)

    @property
    def average(self) -> float:
        """0 while the window is empty."""
        return self._total_over(max(1, self.count))

    def _tally(self, value: float, sign: int) -> None:
        if math.isfinite(value):
            numerator, denominator = value.as_integer_ratio()
            self._units += sign * numerator * (_UNITS_IN_ONE >> (denominator.bit_length() - 1))
        else:
            self._non_finite[str(value)] += sign

    def _total_over(self, divisor: int) -> float:
        if present := +self._non_finite:
            return sum(map(float, present))
        try:
            return self._units / (_UNITS_IN_ONE * divisor)
        except OverflowError:
            return math.inf if self._units > 0 else -math.inf
