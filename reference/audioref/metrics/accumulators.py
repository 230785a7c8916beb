"""Named loss means, histograms and counters, for logging."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from audioref import _distributed
from audioref._arguments import check_int
from audioref._state import check_fields, check_saved_int, check_state
from audioref.metrics.series import Series
from audioref.metrics.values import real_scalar, real_tensor, real_weight

__all__ = ["InfStorageLossAccumulator", "LossAccumulator"]

STATE_VERSION = 2


class _Summary(NamedTuple):
    """One rank's values on the CPU: each loss's parts with their total weight, and the counters."""

    losses: dict[str, tuple[Tensor, float]]
    counters: Counter[str]


class _Accumulator:
    def __init__(self, buffer_sz: int | None) -> None:
        self.buffer_sz = buffer_sz
        self._series: dict[str, Series] = {}
        self._counters: Counter[str] = Counter()

    def add_loss(self, name: str, value: Any, weight: Any = 1) -> None:
        """Record a number or one-element tensor; under a name containing ``_histogram``, values of any shape.

        ``weight`` is the value's share in the mean, such as the frames or words that it was averaged over: a number
        or a one-element tensor. A CUDA tensor is copied on its device, without waiting for it.
        """
        _check_name(name)
        if f"loss_{name}" in self._counters:
            raise ValueError(f"name {name!r} would be reported as 'loss_{name}', which is a counter")
        tensor = (real_tensor if _is_histogram(name) else real_scalar)(f"value of {name!r}", value)
        factor = None if type(weight) in (int, float) and weight == 1 else real_weight(f"weight of {name!r}", weight)
        if factor is not None and _is_histogram(name):
            raise ValueError(f"the histogram {name!r} takes no weight, got {weight!r}")
        series = self._series.get(name) or self._new_series(name)
        series.add(tensor, factor)
        self._series[name] = series

    def increment_metric(self, name: str) -> None:
        _check_name(name)
        if name.startswith("loss_") and name.removeprefix("loss_") in self._series:
            raise ValueError(f"name {name!r} is taken by the loss {name.removeprefix('loss_')!r}")
        self._counters[name] += 1

    def as_dict(self) -> dict[str, Any]:
        """``loss_<name>`` → its mean, or a histogram's values, as a float32 CPU tensor; a counter's name → int."""
        return _report([self._summary()])

    def all_reduce(self, group: "dist.ProcessGroup | None" = None) -> dict[str, Any]:
        """``as_dict`` over all ranks: the means of all their values, histograms joined in rank order, counters summed.

        Every rank must call it, but they may hold different names. No state changes.
        """
        if _distributed.world_size() == 1:
            return self.as_dict()
        summaries: list[Any] = [None] * dist.get_world_size(group)
        dist.all_gather_object(summaries, self._summary(), group=group)
        return _report(summaries)

    def state_dict(self) -> dict[str, Any]:
        losses = {name: _saved(series) for name, series in self._series.items()}
        counters = dict(self._counters)
        return {"version": STATE_VERSION, "buffer_sz": self.buffer_sz, "losses": losses, "counters": counters}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        # Version 1 lacks only the weights.
        version = 1 if check_fields("state", state).get("version") == 1 else STATE_VERSION
        check_state(state, version, ("buffer_sz", "losses", "counters"))
        if state["buffer_sz"] != self.buffer_sz:
            raise ValueError(f"state was saved with buffer_sz={state['buffer_sz']}, but this has {self.buffer_sz}")
        losses, counters = (check_fields(f"state[{key!r}]", state[key]) for key in ("losses", "counters"))
        for name in (*losses, *counters):
            if not isinstance(name, str):
                raise ValueError(f"state holds the name {name!r}, which is not a string")
            if name in losses and f"loss_{name}" in counters:
                raise ValueError(f"state holds both the loss {name!r} and the counter 'loss_{name}'")
        series = {
            name: self._loaded_series(name, saved, f"state['losses'][{name!r}]") for name, saved in losses.items()
        }
        counts = {name: check_saved_int(f"state['counters'][{name!r}]", count) for name, count in counters.items()}
        self._series, self._counters = series, Counter(counts)

    def _loaded_series(self, name: str, saved: Any, place: str) -> Series:
        parts = check_fields(place, saved, ("parts", "added"))["parts"]
        if not isinstance(parts, list | tuple) or not parts:
            raise ValueError(f"{place}['parts'] must be a list of at least one tensor, got {parts!r}")
        series = self._new_series(name)
        for part in parts:
            try:
                series.add((real_tensor if _is_histogram(name) else real_scalar)(f"each part of {place}", part))
            except TypeError as error:
                raise ValueError(str(error)) from None
        series.added = check_saved_int(f"{place}['added']", saved["added"], minimum=len(parts))
        # An unbounded mean keeps only sums. Every other series keeps each value until its buffer is full.
        expected = series.added if self.buffer_sz is None else min(series.added, self.buffer_sz)
        if len(parts) != expected and (self.buffer_sz is not None or _is_histogram(name)):
            raise ValueError(f"{place} has {len(parts)} parts, but {series.added} values would leave {expected}")
        if "weights" in saved:
            series.weights = self._loaded_series(name, saved["weights"], f"{place}['weights']")
            unpaired = self.buffer_sz is not None and len(series.weights.parts) != len(parts)
            if _is_histogram(name) or unpaired or (series.weights.joined() < 0).any():
                raise ValueError(f"{place}['weights'] must give each value of a mean a weight of at least 0")
        return series

    def _new_series(self, name: str) -> Series:
        return Series(self.buffer_sz, sum_only=not _is_histogram(name))

    def _summary(self) -> _Summary:
        return _Summary({name: (s.joined(), s.total_weight()) for name, s in self._series.items()}, self._counters)


class LossAccumulator(_Accumulator):
    """Keeps the last ``buffer_sz`` values of each loss."""

    def __init__(self, buffer_sz: int = 50) -> None:
        super().__init__(check_int("buffer_sz", buffer_sz, minimum=1))


class InfStorageLossAccumulator(_Accumulator):
    """Averages every value of each loss, as for one evaluation. Only histograms take more memory as they grow."""

    def __init__(self) -> None:
        super().__init__(None)


def _saved(series: Series) -> dict[str, Any]:
    saved = {"parts": [part.to("cpu", copy=True) for part in series.parts], "added": series.added}
    return saved if series.weights is None else saved | {"weights": _saved(series.weights)}


def _is_histogram(name: str) -> bool:
    return "_histogram" in name


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")


def _report(summaries: list[_Summary]) -> dict[str, Any]:
    report: dict[str, Any] = {}
    for name in dict.fromkeys(name for summary in summaries for name in summary.losses):
        parts, weights = zip(*(summary.losses[name] for summary in summaries if name in summary.losses), strict=True)
        values = torch.cat(parts)
        report[f"loss_{name}"] = (values if _is_histogram(name) else values.sum() / sum(weights)).float()
    counters = sum((summary.counters for summary in summaries), Counter[str]())
    if clash := sorted(report.keys() & counters.keys()):
        raise ValueError(f"{clash[0]!r} is a loss on one rank and a counter on another")
    return report | counters
