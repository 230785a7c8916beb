"""The assertions that requirements are written with."""

import contextlib
import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from audioref_conformance.engine.chart import Chart
from audioref_conformance.engine.errors import AdapterError, NotApplicable, Violation

__all__ = ["as_tensor", "brief", "expect", "expect_close", "must_raise", "need", "require_attributes"]


def brief(value: object) -> str:
    """A repr short enough for a message."""
    shortener = reprlib.Repr()
    shortener.maxlist = shortener.maxtuple = 12
    shortener.maxother = 80
    return shortener.repr(value)


def expect(condition: object, message: str, chart: Chart | None = None) -> None:
    """Fail the requirement unless ``condition`` holds. ``message`` gives the values at fault."""
    if not condition:
        raise Violation(message, chart)


def as_tensor(value: Any, what: str) -> Tensor:
    """A subject's tensor, array, number or list of numbers as a detached CPU tensor of the same dtype."""
    if isinstance(value, Tensor):
        return value.detach().cpu()
    try:
        return torch.from_numpy(np.array(value))
    except (TypeError, ValueError, RuntimeError):
        raise Violation(f"{what} is {brief(value)}, not a tensor, an array or numbers") from None


def expect_close(actual: Any, expected: Any, what: str, tolerance: float | Tensor = 0.0) -> None:
    """Fail unless the shapes are equal and no element is further off than ``tolerance``. NaN equals only NaN."""
    got, wanted = as_tensor(actual, what).double(), as_tensor(expected, what).double()
    expect(got.shape == wanted.shape, f"{what} has shape {tuple(got.shape)}, expected {tuple(wanted.shape)}")
    gap = (got - wanted).abs()
    wrong = ~((gap <= as_tensor(tolerance, "tolerance")) | (got == wanted) | (got.isnan() & wanted.isnan()))
    if wrong.any():
        worst = np.unravel_index(int(torch.where(wrong, gap.nan_to_num(torch.inf), -1).argmax()), got.shape)
        place = f" at {[int(i) for i in worst]}" if worst else ""
        share = f" ({int(wrong.sum())} of {wrong.numel()} values differ)" if wrong.numel() > 1 else ""
        message = f"{what}{place} is {float(got[worst]):.7g}, expected {float(wanted[worst]):.7g}{share}"
        raise Violation(message, _chart_round(worst, got, wanted, what))


def _chart_round(place: tuple[Any, ...], got: Tensor, wanted: Tensor, what: str) -> Chart | None:
    """The values along the last axis, near ``place``. A few are quicker read than drawn."""
    if not place or got.shape[-1] < 4:
        return None
    along = range(max(0, place[-1] - 100), min(got.shape[-1], place[-1] + 100))
    sides = {"expected": wanted[place[:-1]], "got": got[place[:-1]]}
    series = {label: (along, row[along.start : along.stop]) for label, row in sides.items()}
    return Chart(what, series, x_label="index on the last axis")


@contextlib.contextmanager
def must_raise(message: str) -> Iterator[None]:
    """Fail with ``message`` unless the block raises. Any exception will do."""
    try:
        yield
    except Violation:
        raise
    except Exception:
        return
    raise Violation(message)


def need(implementation: object, *features: str) -> None:
    """Rule the requirement out if an optional method or attribute is missing."""
    if missing := _missing(implementation, features):
        raise NotApplicable(f"the subject has no {missing}")


def require_attributes(returned: object, *names: str) -> None:
    """For smoke calls: blame the adapter if what it returned lacks a method or attribute of the contract."""
    if missing := _missing(returned, names):
        raise AdapterError(f"the adapter returned {type(returned).__name__}, which has no {missing}")


def _missing(holder: object, names: tuple[str, ...]) -> str:
    # The type is asked first, so that a property isn't evaluated.
    return " or ".join(name for name in names if not (hasattr(type(holder), name) or hasattr(holder, name)))
