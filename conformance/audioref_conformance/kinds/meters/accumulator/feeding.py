"""Gives an accumulator its values, as tensors or, if it is written for them, as plain numbers."""

import contextlib
import weakref
from collections.abc import Mapping
from typing import Any

import torch
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.metering import expect_average
from audioref_conformance.kinds.toolkit import NotApplicable, as_tensor, brief, expect

NAMES = st.sampled_from(["mel", "mel_2", "kl"])
# What code that is written for floats may do to a tensor without knowing it, less any underscores.
_ARITHMETIC = {
    *("add", "radd", "iadd", "sub", "rsub", "isub", "mul", "rmul", "imul", "div", "truediv", "pow", "abs", "neg"),
    *("eq", "ne", "lt", "le", "gt", "ge", "bool", "float", "array", "format", "repr"),
}
_PLAIN: "weakref.WeakKeyDictionary[AccumulatorTrial, bool]" = weakref.WeakKeyDictionary()


class _Operations(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(func.__name__)
        return func(*args, **(kwargs or {}))


def for_plain_numbers(trial: AccumulatorTrial) -> bool:
    """Whether floats give a float, and it does nothing to a tensor that it couldn't do to a float."""
    if trial not in _PLAIN:
        _PLAIN[trial] = _keeps_floats(trial) and _ignores_tensors(trial)
    return _PLAIN[trial]


def _mean_of(accumulator: Any, trial: AccumulatorTrial, values: Any) -> Any:
    for value in values:
        accumulator.add_loss("mel", value)
    return reported(trial, accumulator.as_dict(), "mel")


def _keeps_floats(trial: AccumulatorTrial) -> bool:
    try:
        return isinstance(_mean_of(trial.call(3), trial, (1.0, 2.0)), float)
    except Exception:
        return False


def _ignores_tensors(trial: AccumulatorTrial) -> bool:
    accumulator, values = trial.call(3), torch.ones(2, device=trial.device).unbind()
    with _Operations() as operations, contextlib.suppress(Exception):
        _mean_of(accumulator, trial, values)
    return {name.strip("_") for name in operations.names} <= _ARITHMETIC


def build(trial: AccumulatorTrial, size: int) -> Any:
    # Asked first, since asking makes other accumulators, which could disturb this one.
    for_plain_numbers(trial)
    return trial.call(size)


def add(trial: AccumulatorTrial, accumulator: Any, name: str, *values: float, **weight: int) -> None:
    for value in values:
        accumulator.add_loss(name, as_loss(trial, value, for_plain_numbers(trial)), **weight)


def as_loss(trial: AccumulatorTrial, value: float, plain: bool) -> Any:
    return value if plain else torch.tensor(value, device=trial.device)


def reported(trial: AccumulatorTrial, report: Mapping[str, Any], name: str) -> Any:
    """The entry of the loss ``name``."""
    key = trial.traits.prefix + name
    expect(key in report, f"as_dict() has no key {key!r}, only {brief(list(report))}")
    return report[key]


def expect_loss(trial: AccumulatorTrial, accumulator: Any, name: str, history: list[float], size: int) -> None:
    expect_average(trial, reported(trial, accumulator.as_dict(), name), history, trial.traits.prefix + name, size)


def histogram_of(trial: AccumulatorTrial, report: Any) -> list[float]:
    return as_tensor(reported(trial, report, "codes_histogram"), "the histogram").flatten().tolist()


def with_histogram(trial: AccumulatorTrial, vector: torch.Tensor) -> Any:
    """An accumulator that holds ``vector``. One that can't is left to ``histogram`` to report."""
    if trial.traits.histograms:
        with contextlib.suppress(Exception):
            accumulator = trial.call(3)
            accumulator.add_loss("codes_histogram", vector)
            if histogram_of(trial, accumulator.as_dict()) == vector.tolist():
                return accumulator
    raise NotApplicable("the subject keeps no histograms")
