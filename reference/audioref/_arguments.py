"""Argument checks whose errors name the argument and its value."""

import math
import numbers
from collections.abc import Collection
from typing import TypeVar

T = TypeVar("T")


def check_int(name: str, value: object, minimum: int | None = None, maximum: int | None = None) -> int:
    """``value`` as an int. NumPy integers pass; bools and floats don't."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    _check_range(name, int(value), minimum, maximum)
    return int(value)


def check_float(name: str, value: object, minimum: float | None = None, maximum: float | None = None) -> float:
    """``value`` as a finite float."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value!r}")
    _check_range(name, float(value), minimum, maximum)
    return float(value)


def check_positive(name: str, value: object) -> float:
    """``value`` as a finite float above zero."""
    number = check_float(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be above 0, got {value!r}")
    return number


def check_choice(name: str, value: T, choices: Collection[object]) -> T:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def _check_range(name: str, value: float, minimum: float | None, maximum: float | None) -> None:
    if minimum is not None and value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value!r}")
    if maximum is not None and value > maximum:
        raise ValueError(f"{name} must be at most {maximum}, got {value!r}")
