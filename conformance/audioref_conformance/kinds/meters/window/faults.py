"""Broken windows. Each changes one thing in a sound one."""

from typing import Any

import torch
import torch.distributed as dist

from audioref_conformance.kinds.meters.window.contract import KIND


class Sound:
    def __init__(self, size: int) -> None:
        self.size = self.checked(size)
        self.values: list[Any] = []

    def checked(self, size: int) -> int:
        if size < 1:
            raise ValueError("size")
        return size

    def stored(self, x: Any) -> Any:
        return float(x.detach() if torch.is_tensor(x) else x)

    def append(self, x: Any) -> None:
        self.values = [*self.values, self.stored(x)][-self.size :]

    def reset(self) -> None:
        self.values = []

    @property
    def average(self) -> Any:
        return sum(self.values) / max(1, len(self.values))


@KIND.fault("last_n")
class SizeOneGrows(Sound):
    """Keeps `values[-(size - 1):]` before appending, which at size 1 is everything."""

    def append(self, x: Any) -> None:
        self.values = [*self.values[-(self.size - 1) :], self.stored(x)]


@KIND.fault("last_n")
class DividesBySize(Sound):
    """Divides by its size before it is full."""

    @property
    def average(self) -> Any:
        return sum(self.values) / self.size


@KIND.fault("last_n")
class RoundsItsAverage(Sound):
    """Rounds to four decimals, so that a small loss reads 0."""

    @property
    def average(self) -> Any:
        return round(super().average, 4)


@KIND.fault("last_n")
class TypedByFirstValue(Sound):
    """Takes its type from its first value, so that after an int it truncates."""

    def stored(self, x: Any) -> Any:
        return int(x) if isinstance(self.values[0] if self.values else x, int) else super().stored(x)


_ONE_LIST: list[Any] = []


@KIND.fault("last_n")
class ClearsASharedList(Sound):
    """Keeps its values in a list that all instances share, and that each new one clears."""

    def __init__(self, size: int) -> None:
        self.size, self.values = self.checked(size), _ONE_LIST
        self.values.clear()

    def append(self, x: Any) -> None:
        self.values[:] = [*self.values, self.stored(x)][-self.size :]


_LAST_VALUE: list[Any] = []


@KIND.fault("empty")
class SharesState(Sound):
    """Falls back on a last value that all instances share."""

    @property
    def average(self) -> Any:
        return super().average if self.values else sum(_LAST_VALUE)

    def append(self, x: Any) -> None:
        super().append(x)
        _LAST_VALUE[:] = self.values[-1:]


class RunningSum(Sound):
    total = 0.0

    def append(self, x: Any) -> None:
        self.total += self.stored(x) - (self.values[0] if len(self.values) == self.size else 0)
        super().append(x)

    @property
    def average(self) -> Any:
        return self.total / max(1, len(self.values))


@KIND.fault("reset")
class ResetKeepsSum(RunningSum):
    """Clears its values on reset, but not their running sum."""


@KIND.fault("recovers")
class SubtractsEvicted(RunningSum):
    """Subtracts the evicted value from a running sum, which stays NaN or keeps the rounding error."""

    def reset(self) -> None:
        self.values, self.total = [], 0.0


@KIND.fault("releases_graph")
class KeepsGraph(Sound):
    """Stores a clone of the tensor without detaching it."""

    def stored(self, x: Any) -> Any:
        return x.clone() if torch.is_tensor(x) else x


@KIND.fault("snapshots", "low_precision")
class StoresDetached(Sound):
    """Stores `loss.detach()`, which shares the caller's memory and keeps its dtype."""

    def stored(self, x: Any) -> Any:
        return x.detach() if torch.is_tensor(x) else x


@KIND.fault("rejects_bad_size")
class AcceptsAnySize(Sound):
    """Accepts size 0, and then keeps everything."""

    def checked(self, size: int) -> int:
        return size


@KIND.fault("weights")
class DividesByItsCount(Sound):
    """Multiplies each value by its weight, but divides by the number of values."""

    def append(self, x: Any, weight: int = 1) -> None:
        super().append(x * weight)


@KIND.fault("same_values_on_ranks")
class SumsRanks(Sound):
    """Sums each value over the ranks, and never divides."""

    def stored(self, x: Any) -> Any:
        value = torch.tensor(super().stored(x), dtype=torch.float64)
        if dist.is_initialized():
            dist.all_reduce(value)
        return value.item()


@KIND.fault("unbiased_start", decay=0.9)
class StartsFromZero:
    """Starts its exponential average from zero, with no correction."""

    def __init__(self, size: int) -> None:
        self.average = 0.0

    def append(self, x: Any) -> None:
        self.average = 0.9 * self.average + 0.1 * float(x)
