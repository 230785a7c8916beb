"""Calls an accumulator. It gets its values as tensors or, if it is written for them, as plain numbers."""

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from typing_extensions import Self

from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.driver import Meter, as_number, functions_called
from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable, as_tensor, brief, expect

HISTOGRAM = "codes_histogram"
# What code that is written for floats may do to a tensor without knowing it, less any underscores.
_ARITHMETIC = {
    *("add", "radd", "iadd", "sub", "rsub", "isub", "mul", "rmul", "imul", "div", "truediv", "pow", "abs", "neg"),
    *("eq", "ne", "lt", "le", "gt", "ge", "bool", "float", "array", "format", "repr"),
}
_PLAIN: "weakref.WeakKeyDictionary[AccumulatorTrial, bool]" = weakref.WeakKeyDictionary()


class Accumulator(Meter):
    """Its series of values is the loss ``name``."""

    adds, name = "add_loss", "mel"

    def __init__(self, trial: AccumulatorTrial, size: int, plain: bool | None = None) -> None:
        # Asked first, since asking makes other accumulators, which could disturb this one.
        self._plain = for_plain_numbers(trial) if plain is None else plain
        super().__init__(trial, size)

    @classmethod
    def for_ranks(cls, trial: AccumulatorTrial) -> Callable[[AccumulatorTrial, int], Self]:
        """Ranks are told what it is written for, since finding that out could leave them out of step."""
        return functools.partial(cls, plain=for_plain_numbers(trial))

    def named(self, name: str) -> Self:
        """The same subject, with another loss as its series."""
        other = copy.copy(self)
        other.name = name
        return other

    def give(self, value: Any, **weight: int) -> None:
        self.call("add_loss", self.name, value, **weight)

    def add(self, *values: float, **weight: int) -> None:
        for value in values:
            self.give(value if self._plain else torch.tensor(value, device=self.trial.device), **weight)

    def report(self) -> Mapping[str, Any]:
        return _checked(self.call("as_dict"), "as_dict()")

    def entry(self, report: Mapping[str, Any] | None = None) -> Any:
        """The loss as it stands in ``report``, or else in a new one."""
        report, key = self.report() if report is None else report, self.trial.traits.prefix + self.name
        expect(key in report, f"as_dict() has no key {key!r}, only {brief(list(report))}")
        return report[key]

    def average(self, report: Mapping[str, Any] | None = None) -> float:
        return as_number(self.entry(report), f"the loss {self.name!r}")

    def histogram(self) -> list[float]:
        return as_tensor(self.entry(), "the histogram").flatten().tolist()

    def reduce(self) -> float | None:
        report = self.call("all_reduce") if hasattr(self.subject, "all_reduce") else None
        report = self.call("as_dict") if report is None else report
        return None if self.trial.rank else self.average(_checked(report, "the reduction"))


def _checked(report: object, what: str) -> Mapping[str, Any]:
    if not isinstance(report, Mapping):
        raise AdapterError(f"{what} returned {type(report).__name__}, not a dict")
    return report


def with_histogram(trial: AccumulatorTrial, vector: torch.Tensor) -> Accumulator:
    """An accumulator that holds ``vector``. One that can't is left to ``histogram`` to report."""
    if trial.traits.histograms:
        with contextlib.suppress(Exception):
            accumulator = Accumulator(trial, 3).named(HISTOGRAM)
            accumulator.give(vector)
            if accumulator.histogram() == vector.tolist():
                return accumulator
    raise NotApplicable("the subject keeps no histograms")


def for_plain_numbers(trial: AccumulatorTrial) -> bool:
    """Whether floats give a float, and it shows no sign of expecting tensors."""
    if trial not in _PLAIN:
        _PLAIN[trial] = _keeps_floats(trial) and not _expects_tensors(trial)
    return _PLAIN[trial]


def _keeps_floats(trial: AccumulatorTrial) -> bool:
    try:
        accumulator = Accumulator(trial, 3, plain=True)
        accumulator.add(1.0, 2.0)
        return isinstance(accumulator.entry(), float)
    except Exception:
        return False


def _expects_tensors(trial: AccumulatorTrial) -> bool:
    """Whether it does to a tensor what it couldn't do to a float, or takes one with code that has a case for them."""
    accumulator, values = Accumulator(trial, 3, plain=True), torch.ones(2, device=trial.device).unbind()
    is_taken = False
    with _Operations() as operations, functions_called() as called, contextlib.suppress(Exception):
        for value in values:
            accumulator.give(value)
        accumulator.report()
        is_taken = True
    has_a_case = any(_asks_for_a_tensor(module, code) for module, code in called)
    return not operations.names <= _ARITHMETIC or (is_taken and has_a_case)


def _asks_for_a_tensor(module: str, code: CodeType) -> bool:
    is_ours = module.partition(".")[0] == "torch" or module.startswith("audioref_conformance.engine")
    return not is_ours and ("is_tensor" in code.co_names or {"isinstance", "Tensor"} <= set(code.co_names))


class _Operations(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(func.__name__.strip("_"))
        return func(*args, **(kwargs or {}))
