"""What a target holds, as plain data, and the choice of what to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.kind import Subject
from audioref_conformance.engine.requirement import Rule
from audioref_conformance.engine.targets import Target
from audioref_conformance.engine.traits import suggestion


@dataclass(frozen=True)
class SubjectPlan:
    """One subject and the rules to check on it.

    Attributes:
        index: Its place among the target's subjects.
        ruled_out: By id, the reason why its traits rule a requirement out.
        has_siblings: Whether the target holds another subject of its kind.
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


def plan_subjects(target: Target, subjects: Sequence[Subject]) -> list[SubjectPlan]:
    plans = []
    for index, subject in enumerate(subjects):
        kind = subject.kind
        rules = tuple(requirement.rule for requirement in kind.requirements.values())
        ruled_out = {id_: why for id_, r in kind.requirements.items() if (why := r.ruled_out_by(subject.traits))}
        traits = {name: _plain(value) for name, value in subject.traits.items()}
        siblings = sum(other.kind is kind for other in subjects) > 1
        plans.append(
            SubjectPlan(target, index, subject.name, kind.name, traits, rules, ruled_out, kind.preload, siblings)
        )
    return plans


def select(plans: Sequence[SubjectPlan], only: Sequence[str] = (), subjects: Sequence[str] = ()) -> list[SubjectPlan]:
    """Keep the subjects whose names, and the rules whose ids, match a glob. Every glob must match something."""
    names = _matching("--subject", subjects, [plan.name for plan in plans], "subject")
    named = [plan for plan in plans if plan.name in names]
    ids = _matching("--only", only, [rule.id for plan in named for rule in plan.rules], "requirement of these subjects")
    narrowed = (replace(plan, rules=tuple(rule for rule in plan.rules if rule.id in ids)) for plan in named)
    return [plan for plan in narrowed if plan.rules]


def _matching(flag: str, globs: Sequence[str], names: Sequence[str], what: str) -> set[str]:
    matched = set() if globs else set(names)
    for glob in globs:
        if not (found := {name for name in names if name == glob or fnmatchcase(name, glob)}):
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
