"""A requirement: one rule, and the code that tests it."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from typing_extensions import TypedDict, Unpack

Level = Literal["must", "should"]
Inputs = Mapping[str, Any]


@dataclass(frozen=True)
class Rule:
    """What the spec says of a requirement. Plain data, which a process without torch can hold.

    Attributes:
        headline: What is wrong if it fails, in plain words. Those of bundled rules stand in report/headlines.toml.
    """

    id: str
    level: Level
    text: str
    harm: str
    headline: str = ""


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
        essential: If this part is skipped, so is the requirement, since its other parts don't exercise the claim.
    """

    body: Callable[..., Any]
    given: Inputs | Callable[[Any], Inputs] | None = None
    pinned: Sequence[Inputs] | Callable[[Any], Sequence[Inputs]] | None = None
    cost: float = 1
    tier: str = ""
    essential: bool = False

    @property
    def package(self) -> str:
        """The top-level package, or the lone module, that defines the body."""
        return self.body.__module__.partition(".")[0]


class PartSettings(TypedDict, total=False):
    """``Part``'s fields, as keywords."""

    given: Inputs | Callable[[Any], Inputs]
    pinned: Sequence[Inputs] | Callable[[Any], Sequence[Inputs]]
    cost: float
    tier: str
    essential: bool


@dataclass
class Requirement:
    """A rule and its tests.

    Attributes:
        applies: Maps traits to the values under which the rule holds.
        edge: It covers an edge of the inputs, and runs first. If it fails, the others leave that edge out.
    """

    rule: Rule
    parts: list[Part]
    applies: Mapping[str, Collection[Any]] = field(default_factory=dict)
    edge: bool = False

    def also(self, **part: Unpack[PartSettings]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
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
