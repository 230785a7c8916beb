"""Traits: the permitted variations that a subject declares."""

import dataclasses
import numbers
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import dataclass_transform

from audioref_conformance.engine.errors import UsageError, suggestion


class _Required:
    def __repr__(self) -> str:
        return "required"


REQUIRED: Any = _Required()


def trait(
    meaning: str,
    *,
    default: Any = REQUIRED,
    minimum: float | None = None,
    bears_on: Sequence[str] = (),
    tries: Sequence[Any] = (),
) -> Any:
    """A field of a ``Traits`` class. Its annotation says which values it takes.

    Args:
        meaning: One sentence for the docs.
        default: Its value when left out. Without one, it must be declared.
        minimum: The least that a number may be.
        bears_on: The requirements, without their kind, that tell its values apart. When one of them fails, or the first
            call does, they are tried with its other values, and a value that suits the subject is given as a hint.
            Leave it out of a trait that only narrows the inputs or loosens a check: any bug would pass with that.
        tries: The values to try, if the annotation is neither ``bool`` nor a ``Literal``.
    """
    details = {"meaning": meaning, "minimum": minimum, "bears_on": tuple(bears_on), "tries": tuple(tries)}
    return dataclasses.field(default=dataclasses.MISSING if default is REQUIRED else default, metadata=details)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(trait,))
@dataclass(frozen=True, kw_only=True)
class Traits:
    """The base of a kind's traits. A subclass's fields are the keywords of the kind's decorator."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Trait:
    """What is known of one field of a ``Traits`` class. It allows ``choices`` if there are any, and else ``types``."""

    default: Any
    choices: tuple[Any, ...]
    types: tuple[type, ...]
    meaning: str = ""
    minimum: float | None = None
    bears_on: tuple[str, ...] = ()
    tries: tuple[Any, ...] = ()

    @property
    def allowed(self) -> str:
        if self.choices:
            return " | ".join(map(repr, self.choices))
        names = " | ".join("None" if type_ is type(None) else type_.__name__ for type_ in self.types)
        return names if self.minimum is None else f"{names} (at least {self.minimum})"

    @property
    def candidates(self) -> tuple[Any, ...]:
        """The values that probing may try."""
        return self.tries or self.choices or ((True, False) if self.types == (bool,) else ())

    def accepts(self, value: object) -> bool:
        if self.choices:
            return value in self.choices
        if isinstance(value, bool):
            return bool in self.types or object in self.types
        if self.minimum is not None and isinstance(value, numbers.Real) and not float(value) >= self.minimum:
            return False
        widened: dict[type, type] = {int: numbers.Integral, float: numbers.Real}
        return isinstance(value, tuple(widened.get(type_, type_) for type_ in self.types))


def traits_of(holder: Any) -> dict[str, Trait]:
    """The fields of a ``Traits`` class, by name."""
    annotations, traits = typing.get_type_hints(holder), {}
    for field in dataclasses.fields(holder):
        annotation = annotations[field.name]
        default = REQUIRED if field.default is dataclasses.MISSING else field.default
        choices = typing.get_args(annotation) if typing.get_origin(annotation) is Literal else ()
        traits[field.name] = Trait(default, choices, _classes(annotation), **field.metadata)
    return traits


def _classes(annotation: Any) -> tuple[type, ...]:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return tuple(dict.fromkeys(class_ for member in members for class_ in _classes(member)))
    if origin is Literal:
        return tuple(dict.fromkeys(map(type, members)))
    return (object if annotation is Any else origin or annotation,)


def resolve_traits(kind: str, traits: Mapping[str, Trait], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every trait's value, with the defaults filled in."""
    for name, value in given.items():
        if name not in traits:
            known = f"Its traits are: {', '.join(traits)}" if traits else "It takes none"
            raise UsageError(f"ac.{kind} has no trait {name!r}.{suggestion(name, traits)} {known}.")
        if not traits[name].accepts(value):
            raise UsageError(f"ac.{kind}: trait {name} must be {traits[name].allowed}, got {value!r}")
    values = {name: given.get(name, each.default) for name, each in traits.items()}
    for name, value in values.items():
        if value is REQUIRED:
            raise UsageError(f"ac.{kind} needs the trait {name} ({traits[name].allowed}): {traits[name].meaning}")
    return values
