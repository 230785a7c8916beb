"""The checks as a function, and as pytest items."""

import atexit
import contextlib
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.kind import Subject
from audioref_conformance.engine.known import KnownFailure, check_ids, ids_by_kind, read_known
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import SubjectPlan, plan_subjects, select
from audioref_conformance.engine.registry import load_plugins
from audioref_conformance.engine.results import Result, SubjectReport
from audioref_conformance.engine.run import check_subjects
from audioref_conformance.engine.sending import pickle_subjects
from audioref_conformance.engine.session import Session
from audioref_conformance.engine.targets import Target, load_subjects
from audioref_conformance.peers import find_target
from audioref_conformance.report.wording import describe_result

__all__ = ["check", "parametrize"]

PathLike = str | os.PathLike[str]


def check(
    subject: Subject,
    *,
    only: str | Sequence[str] = (),
    profile: str = "default",
    seed: int = 0,
    device: str = "cpu",
    audio: PathLike | None = None,
    known: PathLike | None = None,
    timeout: float | None = None,
) -> SubjectReport:
    """Check one subject, in processes that end before this returns. The keywords are ``audioref check``'s flags.

    A failed requirement raises nothing: the report is true if every *must* held, so ``assert ac.check(subject)``.
    """
    options = Options(profile, seed, str(device), None if audio is None else Path(audio), timeout)
    plans, expected = _planned([_checked(subject)], only, known)
    with contextlib.closing(Session()) as session:
        session.environment(options)
        return check_subjects(session, plans, options, expected)[0]


def parametrize(
    subjects: Subject | ModuleType | str | Iterable[Subject | ModuleType | str],
    *,
    only: str | Sequence[str] = (),
    strict: bool = False,
    profile: str = "default",
    seed: int = 0,
    device: str = "cpu",
    audio: PathLike | None = None,
    known: PathLike | None = None,
    timeout: float | None = None,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a test into one pytest item for each requirement of each subject. Modules and targets stand for theirs.

    ::

        @ac.parametrize([train_sampler])
        def test_conformance(check):
            check()

    A broken *must* fails. A known failure is an xfail, and so is a broken *should* unless ``strict``. What wasn't
    checked is skipped with its reason.
    """
    import pytest

    options = Options(profile, seed, str(device), None if audio is None else Path(audio), timeout)
    single = isinstance(subjects, str) or not isinstance(subjects, Iterable)
    plans, expected = _planned([subjects] if single else list(subjects), only, known)  # type: ignore[arg-type]
    items = [
        pytest.param(_Item(select([plan], [rule.id])[0], options, expected, strict), id=f"{plan.name}-{rule.id}")
        for plan in plans
        for rule in plan.rules
    ]

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        names = [name for name in inspect.signature(test).parameters if name != "self"]
        if not names:
            raise UsageError(f"{test.__name__} needs a parameter for its check: def {test.__name__}(check): check()")
        name = "check" if "check" in names else names[0]

        @functools.wraps(test)
        def run(*args: Any, **kwargs: Any) -> None:
            kwargs[name].ran = False
            test(*args, **kwargs)
            # A body that forgets the call must not pass unchecked.
            if not kwargs[name].ran:
                kwargs[name]()

        return pytest.mark.parametrize(name, items)(run)

    return decorate


class _Item:
    """One requirement on one subject."""

    def __init__(self, plan: SubjectPlan, options: Options, known: list[KnownFailure], strict: bool) -> None:
        self._plan, self._options, self._known, self._strict = plan, options, known, strict
        self.ran = False

    def __call__(self) -> Result:
        import pytest

        self.ran = True
        _check_machine(self._options)
        (result,) = check_subjects(_shared_session(), [self._plan], self._options, self._known)[0].results
        if result.status == "error" or result.breaks_run(self._strict):
            pytest.fail(describe_result(self._plan.name, result), pytrace=False)
        if result.status in ("fail", "known"):
            pytest.xfail(result.known_reason or result.finding)
        if result.status != "pass":
            pytest.skip(result.message)
        if result.unexpected_pass:
            warnings.warn(describe_result(self._plan.name, result), stacklevel=2)
        return result


@functools.cache
def _shared_session() -> Session:
    session = Session()
    atexit.register(session.close)
    return session


@functools.cache
def _check_machine(options: Options) -> None:
    _shared_session().environment(options)


def _planned(
    sources: Sequence[Any], only: str | Sequence[str], known: PathLike | None
) -> tuple[list[SubjectPlan], list[KnownFailure]]:
    for problem in load_plugins():
        warnings.warn(problem, stacklevel=3)
    plans = []
    for source in sources:
        if isinstance(source, str | ModuleType):
            target = find_target(source) if isinstance(source, str) else Target(source.__name__)
            plans += plan_subjects(target, load_subjects(target))
        else:
            plans += plan_subjects(_pickled(_checked(source)), [source])
    if not plans:
        raise UsageError("there are no subjects to check")
    expected = [] if known is None else read_known(Path(known))
    check_ids(expected, ids_by_kind(rule for plan in plans for rule in plan.rules))
    return select(plans, [only] if isinstance(only, str) else only), expected


def _checked(subject: object) -> Subject:
    if not isinstance(subject, Subject):
        raise UsageError(f"{subject!r} is not a subject: decorate it first, such as with @ac.sampler()")
    return subject


def _pickled(subject: Subject) -> Target:
    try:
        pickled = pickle_subjects([subject])
    except Exception as error:
        raise UsageError(
            f"{subject.name} can't be sent to the process that checks it ({error}). Make that object inside the "
            "adapter, or name the file as a target."
        ) from None
    module = sys.modules.get(getattr(subject.adapter, "__module__", ""))
    path = getattr(module, "__file__", None)
    if module is None or path is None or module.__name__ == "__main__":
        return Target("", pickled)
    at_top_level = getattr(module, subject.name, None) is subject
    return Target(path if at_top_level else "", pickled, ((module.__name__, path),))
