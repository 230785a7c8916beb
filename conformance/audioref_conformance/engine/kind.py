"""A kind of part, and the subjects that users make with its decorator."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, cast, overload

from typing_extensions import ParamSpec, TypeVar, Unpack

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.requirement import Level, Part, PartSettings, Requirement, rule_of
from audioref_conformance.engine.traits import REQUIRED, Traits, resolve_traits, traits_of

Function = Callable[..., Any]
Applies = Mapping[str, Collection[Any]]
Keywords = ParamSpec("Keywords", default=...)
TraitsT = TypeVar("TraitsT", covariant=True, default=Any)
HintFunction = TypeVar("HintFunction", bound=Callable[[Any], str | None])


@dataclass(frozen=True, eq=False, repr=False)
class Subject:
    """An adapter with its kind and traits. Calling it calls the adapter.

    Attributes:
        traits: Every trait's value, with the defaults filled in.
        catches: For a fault, the ids of the requirements that must fail on it.
        declared: The traits that were given, and not left to their defaults.
        known: For a reference subject, the reasons for its known failures, by id.
    """

    name: str
    kind: "Kind"
    adapter: Function
    traits: Mapping[str, Any]
    catches: tuple[str, ...] = ()
    declared: frozenset[str] = frozenset()
    known: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.adapter(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{self.kind.name} subject {self.name}>"


@dataclass(frozen=True)
class Baseline:
    """For ``audioref diff``: ``part.body`` returns the subject's output and the reference's.

    They differ when they lie further apart than ``tolerance`` times the reference's largest magnitude, or 1 if more.
    With ``--against``, the body runs for each subject; or once if ``takes_against``, and then gets the other
    subject's output from ``trial.on_other``, in place of the reference's.
    """

    part: Part
    tolerance: float
    takes_against: bool = False


@dataclass(frozen=True)
class Hint:
    """``function(trial)`` is asked ``after`` one of those ids fails, or else when the trait ``undeclared`` is."""

    function: Callable[[Any], str | None]
    after: tuple[str, ...]
    undeclared: str


class Kind(Generic[Keywords, TraitsT]):
    """One kind of part: its contract, and all that is added with its decorators. Called, it makes a subject.

    Args:
        name: The prefix of its requirement ids.
        summary: What sort of part it is, in one sentence.
        arguments: What an adapter takes, positionally.
        returns: What an adapter returns, as a noun phrase.
        smoke: ``smoke(trial)`` uses the subject once on the plainest input, and raises ``AdapterError`` if the adapter
            returns the wrong sort of thing. It judges no values.
        traits: A subclass of ``Traits``, whose fields are the decorator's keywords.
        template: The commented target that ``audioref init`` prints. By default, a bare adapter.
        needs: Modules without which every requirement is skipped.
        preload: Slow modules that most subjects import, loaded once for all the processes.
    """

    def __init__(
        self,
        name: str,
        summary: str,
        arguments: tuple[str, ...],
        returns: str,
        smoke: Callable[[Any], object] = lambda trial: None,
        traits: Callable[Keywords, TraitsT] = Traits,  # type: ignore[assignment]
        template: str = "",
        needs: tuple[str, ...] = (),
        preload: tuple[str, ...] = (),
    ) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise UsageError(f"a kind's name must be a Python identifier, got {name!r}")
        if not (isinstance(traits, type) and issubclass(traits, Traits)):
            raise UsageError(f"the traits of the kind {name} must be a subclass of ac.Traits, got {traits!r}")
        self.name, self.summary, self.arguments, self.returns = name, summary, tuple(arguments), returns
        self.smoke, self.needs, self.preload = smoke, needs, preload
        self.traits_class: Callable[..., TraitsT] = cast(Any, traits)
        self.traits = traits_of(traits)
        self.template = template or self._bare_template()
        self.requirements: dict[str, Requirement] = {}
        self.references: list[Subject] = []
        self.faults: list[Subject] = []
        self.hints: list[Hint] = []
        self.baselines: list[Baseline] = []

    @overload
    def __call__(self, adapter: Function, /, *args: Keywords.args, **traits: Keywords.kwargs) -> Subject: ...

    @overload
    def __call__(self, *args: Keywords.args, **traits: Keywords.kwargs) -> Callable[[Function], Subject]: ...

    def __call__(self, adapter: Any = None, /, **traits: Any) -> Any:  # type: ignore[misc]
        resolve_traits(self.name, self.traits, traits)
        return functools.partial(self._subject, traits=traits) if adapter is None else self._subject(adapter, traits)

    def __repr__(self) -> str:
        return f"<kind {self.name}>"

    @property
    def contract(self) -> str:
        """How a subject is made, in a sentence."""
        arguments = ", ".join(self.arguments)
        return f"An adapter decorated with `@ac.{self.name}(...)` takes `({arguments})` and returns {self.returns}."

    def ids(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(f"{self.name}.{name}" for name in names)

    def must(
        self, *, headline: str = "", applies: Applies | None = None, edge: bool = False, **part: Unpack[PartSettings]
    ) -> Callable[[Function], Requirement]:
        """Decorates a requirement whose breach gives wrong results. Takes ``Requirement``'s and ``Part``'s fields."""
        return lambda body: self._require("must", Part(body, **part), applies or {}, edge, headline)

    def should(
        self, *, headline: str = "", applies: Applies | None = None, edge: bool = False, **part: Unpack[PartSettings]
    ) -> Callable[[Function], Requirement]:
        """As ``must``, for a hazard that sound libraries may accept."""
        return lambda body: self._require("should", Part(body, **part), applies or {}, edge, headline)

    def reference(self, *, known: Mapping[str, str] | None = None, **traits: Any) -> Callable[[Function], Subject]:
        """Decorates the adapter of a sound implementation, for ``reference:KIND``.

        ``known`` gives the reason for each requirement, named without its kind, that it is known to fail.
        """
        reasons = {f"{self.name}.{name}": reason for name, reason in (known or {}).items()}
        return lambda adapter: _added(self.references, replace(self._subject(adapter, traits), known=reasons))

    def fault(self, *catches: str, **traits: Any) -> Callable[[Function], Subject]:
        """Decorates the adapter of a broken implementation, which the named requirements must catch."""
        return lambda adapter: _added(self.faults, replace(self._subject(adapter, traits), catches=self.ids(catches)))

    def hint(self, *after: str, undeclared: str = "") -> Callable[[HintFunction], HintFunction]:
        """Decorates ``function(trial)``, which gives a sentence on what the subject should declare or supply, or None.

        It is asked after one of the named requirements has failed; or, with ``undeclared``, when the subject leaves
        that trait out and so turns requirements off. That may be a passing subject, so it must take next to no time.
        """

        def register(function: HintFunction) -> HintFunction:
            self.hints.append(Hint(function, self.ids(after), undeclared))
            return function

        return register

    def baseline(
        self, *, tolerance: float, takes_against: bool = False, **part: Unpack[PartSettings]
    ) -> Callable[[Function], Function]:
        """Decorates a function behind ``audioref diff``. Takes ``Baseline``'s and ``Part``'s fields."""

        def register(body: Function) -> Function:
            self.baselines.append(Baseline(Part(body, **part), tolerance, takes_against))
            return body

        return register

    def _subject(self, adapter: Function, traits: Mapping[str, Any]) -> Subject:
        if not callable(adapter):
            raise UsageError(f"ac.{self.name} decorates a function and takes its traits by keyword, got {adapter!r}")
        name = getattr(adapter, "__name__", None) or getattr(adapter, "name", type(adapter).__name__)
        values = resolve_traits(self.name, self.traits, traits)
        return Subject(str(name), self, adapter, values, declared=frozenset(traits))

    def _require(self, level: Level, part: Part, applies: Applies, edge: bool, headline: str) -> Requirement:
        rule = replace(rule_of(self.name, level, part.body), headline=headline)
        if unknown := sorted(applies.keys() - self.traits.keys()):
            raise UsageError(f"{rule.id} applies by the trait {unknown[0]!r}, which its kind doesn't have")
        # A module may be imported twice, but no requirement may silently take another's place.
        if (earlier := self.requirements.get(rule.id)) and earlier.parts[0].package != part.package:
            raise UsageError(f"the requirement id {rule.id} is taken by {earlier.parts[0].package}")
        self.requirements[rule.id] = Requirement(rule, [part], applies, edge)
        return self.requirements[rule.id]

    def _bare_template(self) -> str:
        required = ", ".join(f"{name}=..." for name, trait in self.traits.items() if trait.default is REQUIRED)
        return (
            '"""Check it with: audioref check THIS_FILE.py"""\n\nimport audioref_conformance as ac\n\n\n'
            f"# `audioref explain {self.name}` lists the traits. A kind that isn't installed is its own decorator.\n"
            f"@ac.{self.name}({required})\ndef my_{self.name}({', '.join(self.arguments)}):\n"
            f"    raise NotImplementedError({f'return {self.returns}'!r})\n"
        )


def _added(subjects: list[Subject], subject: Subject) -> Subject:
    subjects.append(subject)
    return subject
