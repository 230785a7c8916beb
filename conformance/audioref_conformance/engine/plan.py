"""What a target holds, as plain data, and the choice of what to run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from audioref_conformance.engine.blame import is_bundled
from audioref_conformance.engine.errors import UsageError, suggestion
from audioref_conformance.engine.kind import Subject
from audioref_conformance.engine.known import KnownFailure
from audioref_conformance.engine.requirement import Rule
from audioref_conformance.engine.targets import Target


@dataclass(frozen=True)
class TraitProbe:
    """The other values of a trait, and the ids of the requirements that tell them apart."""

    name: str
    values: tuple[Any, ...]
    bears_on: tuple[str, ...]


@dataclass(frozen=True)
class HintProbe:
    """One of the kind's hint functions, by number. It is asked when one of ``ids`` has the status ``after``."""

    number: int
    ids: tuple[str, ...]
    after: Literal["fail", "not_applicable"]


@dataclass(frozen=True)
class SubjectPlan:
    """One subject and the rules to check on it.

    Attributes:
        index: Its place among the target's subjects.
        ruled_out: By id, the reason why its traits rule a requirement out.
        has_siblings: Whether the target holds another subject of its kind.
        edges: The rules that cover an edge of the inputs. They run first, even if not among ``rules``.
        shoulds: The ids of all its kind's *shoulds*.
        known: The failures that its kind expects of it.
        shares_processes: Whether it is one of our own references or faults, which leave nothing behind for the next.
    """

    target: Target
    index: int
    name: str
    kind: str
    traits: dict[str, Any]
    rules: tuple[Rule, ...]
    ruled_out: dict[str, str]
    preload: tuple[str, ...]
    has_siblings: bool
    edges: tuple[Rule, ...]
    shoulds: frozenset[str]
    known: tuple[KnownFailure, ...]
    trait_probes: tuple[TraitProbe, ...]
    hint_probes: tuple[HintProbe, ...]
    shares_processes: bool

    @property
    def tenant(self) -> tuple[Target, int | None]:
        """A process serves one tenant, so that what a subject leaves in a module's cache can't reach another."""
        return self.target, None if self.shares_processes else self.index


def plan_subjects(target: Target, subjects: Sequence[Subject]) -> list[SubjectPlan]:
    return [_plan(target, subjects, index) for index in range(len(subjects))]


def _plan(target: Target, subjects: Sequence[Subject], index: int) -> SubjectPlan:
    subject = subjects[index]
    kind, requirements = subject.kind, subject.kind.requirements.values()
    ruled_out = {each.rule.id: why for each in requirements if (why := each.ruled_out_by(subject.traits))}
    return SubjectPlan(
        target=target,
        index=index,
        name=subject.name,
        kind=kind.name,
        traits={name: _plain(value) for name, value in subject.traits.items()},
        # Edges last, so that a cause that others meet too isn't shown under an edge's name.
        rules=tuple(each.rule for each in sorted(requirements, key=lambda each: each.edge)),
        ruled_out=ruled_out,
        preload=kind.preload,
        has_siblings=sum(other.kind is kind for other in subjects) > 1,
        edges=tuple(each.rule for each in requirements if each.edge and each.rule.id not in ruled_out),
        shoulds=frozenset(each.rule.id for each in requirements if each.rule.level == "should"),
        known=tuple(KnownFailure(subject.name, id_, why, repr(kind)) for id_, why in subject.known.items()),
        trait_probes=tuple(_trait_probes(subject)),
        hint_probes=tuple(_hint_probes(subject)),
        shares_processes=is_bundled(kind.smoke) and subject in (*kind.references, *kind.faults),
    )


def _trait_probes(subject: Subject) -> Iterator[TraitProbe]:
    kind = subject.kind
    for name, trait in kind.traits.items():
        others = tuple(value for value in trait.candidates if value != subject.traits[name])
        # A trait that kinds share may name requirements that only some of them have.
        ids = tuple(id_ for id_ in kind.ids(trait.bears_on) if id_ in kind.requirements)
        if others and ids:
            yield TraitProbe(name, others, ids)


def _hint_probes(subject: Subject) -> Iterator[HintProbe]:
    for number, hint in enumerate(subject.kind.hints):
        if not hint.undeclared:
            yield HintProbe(number, hint.after, "fail")
        elif hint.undeclared not in subject.declared:
            default = subject.traits[hint.undeclared]
            requirements = subject.kind.requirements.items()
            ids = (id_ for id_, each in requirements if default not in each.applies.get(hint.undeclared, [default]))
            yield HintProbe(number, tuple(ids), "not_applicable")


def select(plans: Sequence[SubjectPlan], only: Sequence[str] = (), subjects: Sequence[str] = ()) -> list[SubjectPlan]:
    """Keep the subjects whose names, and the rules whose ids, match a glob. Every glob must match something."""
    names = matching("--subject", subjects, [plan.name for plan in plans], "subject")
    named = [plan for plan in plans if plan.name in names]
    ids = matching("--only", only, [rule.id for plan in named for rule in plan.rules], "requirement of these subjects")
    narrowed = (replace(plan, rules=tuple(rule for rule in plan.rules if rule.id in ids)) for plan in named)
    return [plan for plan in narrowed if plan.rules]


def matching(flag: str, globs: Sequence[str], names: Sequence[str], what: str) -> set[str]:
    matched = set() if globs else set(names)
    for glob in globs:
        if not (found := {glob} if glob in names else {name for name in names if fnmatchcase(name, glob)}):
            whole_kinds = {f"{name.partition('.')[0]}.*" for name in names if "." in name}
            raise UsageError(f"{flag} {glob!r} matches no {what}.{suggestion(glob, {*names, *whole_kinds})}")
        matched |= found
    return matched


def _plain(value: Any) -> Any:
    """A trait's value in a form that JSON holds, and that loads without the subject's imports."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    finite_float = type(value) is float and abs(value) < float("inf")
    return value if value is None or finite_float or type(value) in (bool, int, str) else repr(value)
