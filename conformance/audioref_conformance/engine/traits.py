"""Traits: the permitted variations that a subject declares."""

import difflib
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from audioref_conformance.engine.errors import UsageError


class _Required:
    def __repr__(self) -> str:
        return "required"


REQUIRED: Any = _Required()


@dataclass(frozen=True)
class Trait:
    """One keyword of a kind's decorator.

    Attributes:
        default: Its value when left out, or ``REQUIRED``.
        meaning: One sentence for the docs.
        choices: The values allowed, if they are few.
        types: Otherwise the types allowed; by default that of ``default``. ``float`` admits any real number.
        minimum: The least that a number may be.
    """

    default: Any
    meaning: str
    choices: tuple[Any, ...] = ()
    types: tuple[type, ...] = ()
    minimum: float | None = None

    @property
    def allowed(self) -> str:
        if self.choices:
            return " | ".join(map(repr, self.choices))
        types = " | ".join("None" if type_ is type(None) else type_.__name__ for type_ in self._types)
        return types if self.minimum is None else f"{types} (at least {self.minimum})"

    def accepts(self, value: object) -> bool:
        if self.choices:
            return value in self.choices
        if isinstance(value, bool):
            return bool in self._types or object in self._types
        if self.minimum is not None and isinstance(value, numbers.Real) and not float(value) >= self.minimum:
            return False
        widened: dict[type, type] = {int: numbers.Integral, float: numbers.Real}
        return isinstance(value, tuple(widened.get(type_, type_) for type_ in self._types))

    @property
    def _types(self) -> tuple[type, ...]:
        return self.types or (type(self.default),)


def resolve_traits(kind: str, declared: Mapping[str, Trait], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every trait's value, with the defaults filled in."""
    for name, value in given.items():
        if name not in declared:
            known = f"Its traits are: {', '.join(declared)}" if declared else "It takes none"
            raise UsageError(f"ac.{kind} has no trait {name!r}.{suggestion(name, declared)} {known}.")
        if not declared[name].accepts(value):
            raise UsageError(f"ac.{kind}: trait {name} must be {declared[name].allowed}, got {value!r}")
    values = {name: given.get(name, trait.default) for name, trait in declared.items()}
    for name, value in values.items():
        if value is REQUIRED:
            raise UsageError(f"ac.{kind} needs the trait {name} ({declared[name].allowed}): {declared[name].meaning}")
    return values


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of ``known``, with a space before it; or nothing."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
