"""A kind of part, and the subjects that users make with its decorator."""

import functools
import importlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.requirement import Level, Part, Requirement, rule_of
from audioref_conformance.engine.traits import Trait, resolve_traits
from audioref_conformance.kinds import kind_module, load_kind

Function = Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False)
class Subject:
    """An adapter with its kind and traits. Calling it calls the adapter.

    ``catches`` is for the suite's own faults: the ids of the requirements that must fail on it.
    """

    name: str
    kind: "Kind"
    adapter: Function
    traits: Mapping[str, Any]
    catches: tuple[str, ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.adapter(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{self.kind.name} subject {self.name}>"


@dataclass(frozen=True)
class Baseline:
    """For ``audioref diff``: ``part.body`` returns the subject's output and the reference's.

    They differ when they lie further apart than ``tolerance`` times the reference's largest magnitude, or 1 if more.
    """

    part: Part
    tolerance: float


@dataclass(eq=False, repr=False)
class Kind:
    """The contract of one kind of part. Called, it is that kind's decorator.

    Attributes:
        name: The name of its folder, of its decorator, and the prefix of its requirement ids.
        summary: What sort of part it is, in one sentence.
        arguments: What an adapter takes, positionally.
        returns: What an adapter returns, as a noun phrase.
        smoke: ``smoke(trial)`` uses the subject once on the plainest input, and raises ``AdapterError`` if the
            adapter returns the wrong sort of thing. It judges no values.
        traits: The decorator's keywords.
        needs: Modules without which every requirement is skipped.
        preload: Slow modules that most subjects import, loaded once for all the processes.
    """

    name: str
    summary: str
    arguments: tuple[str, ...]
    returns: str
    smoke: Callable[[Any], object]
    traits: Mapping[str, Trait] = field(default_factory=dict)
    needs: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    _requirements: dict[str, Requirement] = field(default_factory=dict, init=False)
    _baseline: Baseline | None = field(default=None, init=False)

    def __call__(self, adapter: Function | None = None, /, **traits: Any) -> Any:
        values = resolve_traits(self.name, self.traits, traits)
        if adapter is None:
            return functools.partial(self, **traits)
        if not callable(adapter):
            raise UsageError(f"ac.{self.name} decorates a function and takes its traits by keyword, got {adapter!r}")
        name = getattr(adapter, "__name__", None) or getattr(adapter, "name", type(adapter).__name__)
        return Subject(str(name), self, adapter, values)

    def __reduce__(self) -> tuple[Function, tuple[str]]:
        return load_kind, (self.name,)

    def __repr__(self) -> str:
        return f"<kind {self.name}>"

    @property
    def requirements(self) -> Mapping[str, Requirement]:
        """By id, in the order of their definition."""
        importlib.import_module(kind_module(self.name, "requirements"))
        return self._requirements

    @property
    def comparison(self) -> Baseline | None:
        importlib.import_module(kind_module(self.name, "reference"))
        return self._baseline

    @property
    def template(self) -> str:
        """A commented target that runs as it is."""
        return resources.files(kind_module(self.name)).joinpath("template.py").read_text(encoding="utf-8")

    def must(self, **settings: Any) -> Callable[[Function], Requirement]:
        """Decorates a requirement whose breach gives wrong results. Takes ``applies`` and ``Part``'s fields."""
        return functools.partial(self._register, "must", **settings)

    def should(self, **settings: Any) -> Callable[[Function], Requirement]:
        """As ``must``, for a hazard that sound libraries may accept."""
        return functools.partial(self._register, "should", **settings)

    def fault(self, *catches: str, **traits: Any) -> Callable[[Function], Subject]:
        """Decorates the adapter of a broken implementation, which the named requirements must catch."""
        ids = tuple(f"{self.name}.{name}" for name in catches)
        return lambda adapter: replace(self(adapter, **traits), catches=ids)

    def baseline(self, *, tolerance: float, **part: Any) -> Callable[[Function], Function]:
        """Decorates the function behind ``audioref diff``. Takes ``Part``'s fields."""

        def register(body: Function) -> Function:
            self._baseline = Baseline(Part(body, **part), tolerance)
            return body

        return register

    def _register(
        self, level: Level, body: Function, applies: Mapping[str, Collection[Any]] | None = None, **part: Any
    ) -> Requirement:
        rule = rule_of(self.name, level, body)
        self._requirements[rule.id] = Requirement(rule, [Part(body, **part)], applies or {})
        return self._requirements[rule.id]
