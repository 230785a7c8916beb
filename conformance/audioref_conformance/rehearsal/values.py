"""Values from a run, as data that refers to no class of the user's.

A *value* is a literal, a list, tuple or dict of values, or a ``Name``, ``Made``, ``Missing`` or ``Code``.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

# Patterns for the usual names of a front end's settings.
SETTINGS = {
    "sample_rate": "(target_)?(sampl(e|ing)_?(rate|freq.*)|sr|fs)",
    "n_fft": "n_?fft|fft_(size|len.*)|filter_length",
    "win_length": "win(dow)?_?(size|len.*)",
    "hop_length": "hop(_?(size|len.*|samples))?",
    "n_mels": "(n|num)_?mel(s|_channels|_bins)?|mel_(bins|channels)",
    "f_min": "(mel_)?f_?min",
    "f_max": "(mel_)?f_?max",
}
# The module of what the script itself defines.
SCRIPT = "__main__"


@dataclass(frozen=True)
class Name:
    """What can be imported."""

    module: str
    qualname: str


@dataclass
class Made:
    """A call. ``defaults`` are the arguments that it left out."""

    maker: Name
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.defaults | self.kwargs

    def but(self, changes: dict[str, Any]) -> "Made":
        return Made(self.maker, self.args, self.kwargs | changes, self.defaults)


@dataclass(frozen=True)
class Missing:
    """What can't be written as data. Of a long list, ``start`` has the first entries."""

    what: str
    length: int | None = None
    start: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Code:
    """The writer's own code, in which each ``{}`` stands for one of the ``values``."""

    text: str
    values: tuple[Any, ...] = ()


def code(text: str, *values: Any) -> Code:
    return Code(text, values)


def values_in(value: Any) -> Iterator[Any]:
    """Itself, and all that it holds at any depth."""
    yield value
    if isinstance(value, Made):
        value = [value.maker, *value.args, *value.kwargs.values()]
    elif isinstance(value, Code | dict):
        value = value.values if isinstance(value, Code) else list(value.values())
    for each in value if isinstance(value, list | tuple) else ():
        yield from values_in(each)


def named(recipe: Made, pattern: str) -> dict[str, Any]:
    """Its own arguments whose names fit."""
    return {name: value for name, value in recipe.arguments.items() if re.fullmatch(pattern, name)}


def setting(recipe: Made, name: str) -> Any:
    """One of ``SETTINGS``, from its own arguments or else a configuration among them. None unless they agree."""
    tables = [each.kwargs if isinstance(each, Made) else each for each in values_in(recipe)]
    entries = [entry for table in tables if isinstance(table, dict) for entry in table.items()]
    found = list(named(recipe, SETTINGS[name]).values())
    found = found or [value for key, value in entries if re.fullmatch(SETTINGS[name], str(key))]
    numbers = {value for value in found if type(value) in (int, float)}
    return numbers.pop() if len(numbers) == 1 else None
