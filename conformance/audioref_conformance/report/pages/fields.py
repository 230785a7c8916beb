"""Typed access to JSON that anyone may have written. Errors give the path of the value at fault."""

import math
import reprlib
from collections.abc import Collection, Iterator
from typing import Any

_MISSING: Any = object()
_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}


class Malformed(Exception):
    pass


class Fields:
    """One JSON object. A key that is absent or null takes its default, and without one is an error."""

    def __init__(self, values: Any, path: str = "") -> None:
        if not isinstance(values, dict):
            raise Malformed(f"{path or 'the top level'} must be an object, got {reprlib.repr(values)}")
        self.values: dict[str, Any] = values
        self._prefix = f"{path}." if path else ""

    def text(self, key: str, default: str = _MISSING) -> str:
        return self._typed(key, str, default)

    def choice(self, key: str, choices: Collection[str]) -> Any:
        if (value := self.text(key)) not in choices:
            raise self._wrong(key, f"one of {', '.join(choices)}")
        return value

    def seconds(self, key: str, default: float = _MISSING) -> float:
        value = self._get(key, default)
        if not is_number(value) or value < 0:
            raise self._wrong(key, "a number that is not negative")
        return float(value)

    def object(self, key: str, default: dict[str, Any] = _MISSING) -> "Fields":
        return Fields(self._get(key, default), self._prefix + key)

    def objects(self, key: str) -> Iterator["Fields"]:
        for position, item in enumerate(self._typed(key, list, _MISSING)):
            yield Fields(item, f"{self._prefix}{key}[{position}]")

    def _get(self, key: str, default: Any) -> Any:
        value = self.values.get(key)
        if value is None and default is _MISSING:
            raise Malformed(f"{self._prefix}{key} is missing")
        return default if value is None else value

    def _typed(self, key: str, type_: type, default: Any) -> Any:
        if not isinstance(value := self._get(key, default), type_):
            raise self._wrong(key, _NAMES[type_])
        return value

    def _wrong(self, key: str, wanted: str) -> Malformed:
        return Malformed(f"{self._prefix}{key} must be {wanted}, got {reprlib.repr(self.values[key])}")


def is_number(value: object) -> bool:
    """Whether it is a number that a chart can place."""
    return (
        isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e100 and math.isfinite(value)
    )
