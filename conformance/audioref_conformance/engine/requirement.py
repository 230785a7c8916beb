"""A requirement: one rule, and the code that tests it."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Level = Literal["must", "should"]
Inputs = Mapping[str, Any]


@dataclass(frozen=True)
class Rule:
    """What the spec says of a requirement. Plain data, which a process without torch can hold."""

    id: str
    level: Level
    text: str
    harm: str


@dataclass(frozen=True)
class Part:
    """Code that tests a rule, and its inputs.

    Attributes:
        body: ``body(trial, **inputs)``, or a subclass of ``Machine``.
        given: A Hypothesis strategy for each input, or a function from the trial to them.
        pinned: Inputs that always run, after the generated ones, or a function from the trial to them. With neither
            ``given`` nor ``pinned``, the body runs once.
        cost: Divides the profile's number of examples.
        tier: Where the part runs, for kinds whose results say so.
    """

    body: Callable[..., Any]
    given: Inputs | Callable[[Any], Inputs] | None = None
    pinned: Sequence[Inputs] | Callable[[Any], Sequence[Inputs]] | None = None
    cost: float = 1
    tier: str = ""


@dataclass
class Requirement:
    """``applies`` maps traits to the values under which the rule holds."""

    rule: Rule
    parts: list[Part]
    applies: Mapping[str, Collection[Any]] = field(default_factory=dict)

    def also(self, **part: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """Decorates a further test of the same rule, such as one on the user's recordings. Takes ``Part``'s fields."""

        def add(body: Callable[..., Any]) -> Callable[..., Any]:
            self.parts.append(Part(body, **part))
            return body

        return add

    def ruled_out_by(self, traits: Mapping[str, Any]) -> str:
        """Why the rule doesn't hold under ``traits``; empty if it does."""
        for name, values in self.applies.items():
            if traits[name] not in values:
                return f"the subject declares {name}={traits[name]!r}"
        return ""


def rule_of(kind: str, level: Level, body: Callable[..., Any]) -> Rule:
    """The rule that ``body`` documents: its last paragraph is the harm to training, and the rest is the rule."""
    *text, harm = (" ".join(paragraph.split()) for paragraph in inspect.cleandoc(body.__doc__ or "").split("\n\n"))
    if not text:
        raise ValueError(f"the docstring of {body.__name__} needs two paragraphs: the rule, then the harm")
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", body.__name__).lower()
    return Rule(f"{kind}.{name}", level, " ".join(text), harm)
