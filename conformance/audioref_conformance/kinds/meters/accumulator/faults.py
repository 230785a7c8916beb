"""Broken accumulators. Each changes one thing in a sound one."""

import numbers
from collections import Counter, defaultdict
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from audioref_conformance.kinds.meters.accumulator.contract import KIND


class Sound:
    def __init__(self, size: int) -> None:
        self.size = size
        self.values: defaultdict[str, list[Any]] = defaultdict(list)
        self.counters: Counter[str] = Counter()

    def stored(self, value: Any) -> Any:
        return torch.as_tensor(value).detach().double().clone().flatten()

    def add_loss(self, name: str, value: Any) -> None:
        stored = self.stored(value)
        self.values[name] = [*self.values[name], stored][-self.size :]

    def increment_metric(self, name: str) -> None:
        self.counters[name] += 1

    def mean(self, values: list[Any]) -> Any:
        return sum(values) / len(values)

    def histogram(self, values: list[Any]) -> Tensor:
        return torch.cat(values)

    def losses(self) -> dict[str, Any]:
        return {f"loss_{n}": (self.histogram if "_histogram" in n else self.mean)(v) for n, v in self.values.items()}

    def as_dict(self) -> dict[str, Any]:
        return {**self.counters, **self.losses()}


@KIND.fault("mean")
class CountsUnfilledRows(Sound):
    """Averages its whole buffer before that is full."""

    def mean(self, values: list[Any]) -> Any:
        return sum(values) / self.size


@KIND.fault("names_independent")
class OneStepCount(Sound):
    """Divides every loss by the longest history."""

    def mean(self, values: list[Any]) -> Any:
        return sum(values) / max(map(len, self.values.values()))


@KIND.fault("histogram")
class HistogramAsMean(Sound):
    """Gives a histogram's mean."""

    def histogram(self, values: list[Any]) -> Tensor:
        return torch.cat(values).mean()


@KIND.fault("histogram")
class HistogramWithUnfilledRows(Sound):
    """Includes the rows of a histogram's buffer that were never filled."""

    def histogram(self, values: list[Any]) -> Tensor:
        return torch.cat(values + [torch.zeros_like(values[0])] * (self.size - len(values)))


@KIND.fault("histogram")
class StacksHistograms(Sound):
    """Stacks a histogram's vectors, which raises when their lengths differ."""

    def histogram(self, values: list[Any]) -> Tensor:
        return torch.stack(values).flatten()


@KIND.fault("counters")
class IgnoresCounters(Sound):
    """Never reports its counters."""

    def as_dict(self) -> dict[str, Any]:
        return self.losses()


@KIND.fault("counter_collision")
class CounterOverwritesLoss(Sound):
    """Writes its counters over its losses."""

    def as_dict(self) -> dict[str, Any]:
        return {**self.losses(), **self.counters}


@KIND.fault("accepts_numbers")
class StacksWhatItWasGiven(Sound):
    """Stacks the values in `as_dict`, which raises on floats and on mixed shapes."""

    def stored(self, value: Any) -> Any:
        return value.detach().clone() if torch.is_tensor(value) else value

    def mean(self, values: list[Any]) -> Any:
        return torch.stack(values).mean()


@KIND.fault("accepts_numbers")
class SumsInHalfPrecision(Sound):
    """Sums in the dtype that it was given."""

    def stored(self, value: Any) -> Any:
        return torch.as_tensor(value).detach().clone().flatten()


@KIND.fault("releases_graph")
class KeepsGraph(Sound):
    """Doesn't detach the loss."""

    def stored(self, value: Any) -> Any:
        return torch.as_tensor(value).double().clone().flatten()


@KIND.fault("snapshots")
class SharesMemory(Sound):
    """Stores `loss.detach().float()`, which for float32 is the caller's own memory."""

    def stored(self, value: Any) -> Any:
        return torch.as_tensor(value).detach().float().flatten()


@KIND.fault("read_is_pure")
class CollapsesOnRead(Sound):
    """Replaces a history by its mean when it is read."""

    def mean(self, values: list[Any]) -> Any:
        values[:] = [super().mean(values)]
        return values[0]


@KIND.fault("across_ranks", "same_values_on_ranks")
class SumsRanks(Sound):
    """Sums the ranks' means."""

    def all_reduce(self) -> dict[str, Any]:
        report = self.losses()
        for value in report.values():
            dist.all_reduce(value)
        return report


@KIND.fault("across_ranks")
class AveragesMeans(Sound):
    """Averages the ranks' means in `as_dict`, whatever their counts."""

    def mean(self, values: list[Any]) -> Any:
        mean = super().mean(values)
        if dist.is_initialized():
            dist.all_reduce(mean)
            mean /= dist.get_world_size()
        return mean


@KIND.fault("failed_add_is_harmless")
class RegistersBeforeChecking(Sound):
    """Registers the name before it looks at the value, and then reports the mean of nothing."""

    def add_loss(self, name: str, value: Any) -> None:
        self.values.setdefault(name, [])
        super().add_loss(name, value)

    def mean(self, values: list[Any]) -> Any:
        return super().mean(values) if values else torch.tensor(torch.nan)


@KIND.fault("no_device_sync")
class CopiesToCpu(Sound):
    """Copies each loss to the CPU."""

    def stored(self, value: Any) -> Any:
        return super().stored(value).cpu()


@KIND.fault("mean")
class RoundsItsMeans(Sound):
    """Rounds to four decimals, so that a small loss reads 0."""

    def mean(self, values: list[Any]) -> Any:
        return super().mean(values).round(decimals=4)


@KIND.fault("mean", bounded=False)
class CapsItsHistory(Sound):
    """Claims to keep every value, but keeps the last 1,000."""

    def __init__(self, size: int) -> None:
        super().__init__(1000)


_ONE_DICT: defaultdict[str, list[Any]] = defaultdict(list)


@KIND.fault("names_independent")
class ClearsASharedDict(Sound):
    """Keeps its losses in a dict that all instances share, and that each new one clears."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.values = _ONE_DICT
        self.values.clear()


@KIND.fault("histogram")
class HistogramWithoutZeros(Sound):
    """Takes zeros for unfilled rows, and leaves them out."""

    def histogram(self, values: list[Any]) -> Tensor:
        return torch.cat(values)[torch.cat(values) != 0]


@KIND.fault("accepts_numbers")
class TypedByFirstValue(Sound):
    """Gives a buffer the dtype of its first value, so that after an int it truncates."""

    def add_loss(self, name: str, value: Any) -> None:
        dtype = self.__dict__.setdefault(f"dtype of {name}", torch.as_tensor(value).dtype)
        super().add_loss(name, torch.as_tensor(value).to(dtype))


@KIND.fault("snapshots", "releases_graph")
class KeepsHistogramsAsGiven(Sound):
    """Copies and detaches losses, but not a histogram's vectors."""

    def stored(self, value: Any) -> Any:
        return value if torch.is_tensor(value) and value.numel() > 1 else super().stored(value)


@KIND.fault("read_is_pure")
class ClearsCountersOnRead(Sound):
    """Zeroes its counters when it is read."""

    def as_dict(self) -> dict[str, Any]:
        report = super().as_dict()
        self.counters.clear()
        return report


@KIND.fault("read_is_pure")
class DrainsHistogramsOnRead(Sound):
    """Empties a histogram when it is read."""

    def histogram(self, values: list[Any]) -> Tensor:
        joined = torch.cat(values)
        values[:] = [joined[:0]]
        return joined


@KIND.fault("refuses_no_number")
class TensorsOnly(Sound):
    """Calls `detach` on whatever it is given."""

    def stored(self, value: Any) -> Any:
        return super().stored(value.detach())


class Totals:
    """Sound for plain numbers: the weighted mean of all values."""

    def __init__(self, size: int) -> None:
        self.totals: dict[str, tuple[Any, Any]] = {}

    def add_loss(self, name: str, value: Any, weight: int = 1) -> None:
        total, weights = self.totals.get(name, (0, 0))
        self.totals[name] = total + value * weight, weights + weight

    def as_dict(self) -> dict[str, Any]:
        return {f"loss_{name}": total / weights for name, (total, weights) in self.totals.items()}


_TOTALS: dict[str, Any] = {"bounded": False, "histograms": False}


@KIND.fault("takes_tensors", **_TOTALS)
class SumsWhateverItIsGiven(Totals):
    """Adds a tensor to its total as if it were a float, and so chains every step's graph."""


@KIND.fault("releases_graph", **_TOTALS)
class ExpectsTensorsAndKeepsTheirGraph(Totals):
    """Has a case for tensors, and so means to take them, but never detaches one."""

    def add_loss(self, name: str, value: Any, weight: int = 1) -> None:
        if not isinstance(value, Tensor | numbers.Number):
            raise TypeError("a loss is a number or a tensor")
        super().add_loss(name, value, weight)


@KIND.fault("weights", **_TOTALS)
class MeanOfRatios(Totals):
    """Takes a weight and ignores it."""

    def add_loss(self, name: str, value: Any, weight: int = 1) -> None:
        super().add_loss(name, value)


@KIND.fault("weights", **_TOTALS)
class WeighsWithinEachRank(Totals):
    """Weighs each rank's values, and then takes the plain mean of the ranks."""

    def all_reduce(self) -> dict[str, Any]:
        means = {name: torch.tensor(mean / dist.get_world_size()) for name, mean in self.as_dict().items()}
        for mean in means.values():
            dist.all_reduce(mean)
        return means


@KIND.fault("reduce_is_pure", **_TOTALS)
class ReducesInPlace(Totals):
    """Replaces its own totals by those of all ranks."""

    def all_reduce(self) -> None:
        for name, own in self.totals.items():
            summed = torch.tensor(own)
            dist.all_reduce(summed)
            self.totals[name] = summed[0].item(), summed[1].item()


class Exponential:
    """Sound: an exponential average that starts from its first value."""

    def __init__(self, size: int) -> None:
        self.report: dict[str, float] = {}

    def add_loss(self, name: str, value: Any) -> None:
        value = float(value)
        self.report[f"loss_{name}"] = 0.9 * self.report.get(f"loss_{name}", value) + 0.1 * value

    def as_dict(self) -> dict[str, float]:
        return dict(self.report)


@KIND.fault("mean", decay=0.1, histograms=False)
class SwapsItsShares(Exponential):
    """Gives the new value the share that was meant for the old average."""


@KIND.fault("unbiased_start", decay=0.9, histograms=False)
class StartsFromZero(Exponential):
    """Starts its exponential average from zero, with no correction."""

    def add_loss(self, name: str, value: Any) -> None:
        self.report.setdefault(f"loss_{name}", 0.0)
        super().add_loss(name, value)


@KIND.fault("same_values_on_ranks", "across_ranks", decay=0.9, histograms=False)
class SumsRanksAtEachStep(Exponential):
    """Sums each value over the ranks as it is added, and never divides."""

    def add_loss(self, name: str, value: Any) -> None:
        value = torch.tensor(float(value))
        if dist.is_initialized():
            dist.all_reduce(value)
        super().add_loss(name, value)
