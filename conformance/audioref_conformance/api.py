"""The checks as a function, and as pytest items."""

import atexit
import contextlib
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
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
    subjects: Subject | ModuleType | PathLike | Iterable[Subject | ModuleType | PathLike],
    *,
    only: str | Sequence[str] = (),
    strict: bool = False,
    strict_known: bool = False,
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
    checked is skipped with its reason. With ``strict_known``, a known failure that passes fails. A path that isn't in
    the working directory is looked for beside the calling file.
    """
    import pytest

    folder = Path(sys._getframe(1).f_code.co_filename).resolve().parent
    options = Options(profile, seed, str(device), None if audio is None else Path(_located(audio, folder)), timeout)
    is_one = isinstance(subjects, str | os.PathLike) or not isinstance(subjects, Iterable)
    listed: Any = [subjects] if is_one else subjects
    sources = [_located(each, folder) if isinstance(each, str | os.PathLike) else each for each in listed]
    plans, expected = _planned(sources, only, None if known is None else _located(known, folder))
    items = [
        pytest.param(
            _Item(select([plan], [rule.id])[0], options, expected, strict, strict_known), id=f"{plan.name}-{rule.id}"
        )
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


def _located(name: PathLike, folder: Path) -> str:
    """``name`` as it is if it exists; else the file, module or folder of that name in ``folder``, if there is one."""
    if Path(name).exists() or Path(f"{name}.py").exists():
        return os.fspath(name)
    return next((str(place) for place in (folder / name, folder / f"{name}.py") if place.exists()), os.fspath(name))


@dataclass
class _Item:
    """One requirement on one subject."""

    _plan: SubjectPlan
    _options: Options
    _known: list[KnownFailure]
    _strict: bool
    _strict_known: bool
    ran: bool = False

    def __repr__(self) -> str:
        return f"<{self._plan.rules[0].id} on {self._plan.name}>"

    def __call__(self) -> Result:
        import pytest

        self.ran = True
        _check_machine(self._options)
        (result,) = check_subjects(_shared_session(), [self._plan], self._options, self._known)[0].results
        if (
            result.status == "error"
            or result.breaks_run(self._strict)
            or (self._strict_known and result.unexpected_pass)
        ):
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
