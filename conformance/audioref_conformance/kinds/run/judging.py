"""Turns a rehearsal into results."""

import itertools
import shlex
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from audioref_conformance.engine.blame import describe_check_error
from audioref_conformance.engine.errors import CheckError
from audioref_conformance.engine.known import KnownFailure, known_reason
from audioref_conformance.engine.requirement import Requirement
from audioref_conformance.engine.results import Outcome, Result, Status, SubjectReport
from audioref_conformance.kinds.run.contract import KIND, Hazard
from audioref_conformance.kinds.run.summary import seen
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation
from audioref_conformance.rehearsal.recording import Rehearsal
from audioref_conformance.rehearsal.settings import Settings

_STATUSES: dict[type, Status] = {NotApplicable: "not_applicable", Skipped: "skipped", CheckError: "error"}


def subject_name(command: Sequence[str]) -> str:
    """The script's file or module, by which a known-failures file knows the run."""
    scripts = [Path(word).name for word in command if word.endswith(".py")]
    modules = [word for flag, word in itertools.pairwise(command) if flag == "-m" and "distributed" not in word]
    return next(iter(scripts + modules), Path(command[0]).name)


def judge(run: Rehearsal, ids: Collection[str], known: Collection[KnownFailure]) -> SubjectReport:
    name = subject_name(run.settings.command)
    results = [_result(run, name, each, known) for each in KIND.requirements.values() if each.rule.id in ids]
    return SubjectReport(name, KIND.name, shlex.join(run.settings.command), {}, results, seen(run))


def _result(run: Rehearsal, name: str, requirement: Requirement, known: Collection[KnownFailure]) -> Result:
    rule, began = requirement.rule, time.monotonic()
    outcome, is_hazard = _outcome(run, requirement)
    level = "should" if is_hazard else rule.level
    reason = known_reason(known, name, rule.id, outcome.status == "fail")
    outcome = outcome.known_for(reason)
    return Result(
        id=rule.id,
        level=level,
        status=outcome.status,
        message=outcome.message,
        rerun=_rerun(run.settings, rule.id, level == "should"),
        rule=rule.text,
        harm=rule.harm,
        known_reason=reason,
        seconds=round(time.monotonic() - began, 3),
        chart=outcome.chart,
    )


def _outcome(run: Rehearsal, requirement: Requirement) -> tuple[Outcome, bool]:
    """With whether it is a mere ``Hazard``."""
    body = requirement.parts[0].body
    try:
        body(run)
    except Violation as violation:
        chart = violation.chart.to_json() if violation.chart else None
        return Outcome("fail", str(violation), chart=chart), isinstance(violation, Hazard)
    except (NotApplicable, Skipped, CheckError) as reason:
        return Outcome(_STATUSES[type(reason)], str(reason)), False
    except Exception as error:
        return Outcome("error", describe_check_error(error, body)), False
    return Outcome("pass"), False


def _rerun(settings: Settings, requirement_id: str, strict: bool) -> str:
    usual = Settings(settings.command)
    words = ["audioref", "rehearse", "--only", requirement_id, *["--strict"] * strict]
    for name in ("gpus", "device", "steps", "batches", "budget", "timeout"):
        if (value := getattr(settings, name)) != getattr(usual, name):
            words += [f"--{name}", str(value)]
    words += [f"--resume-with={shlex.join(settings.resume_with)}"] * bool(settings.resume_with)
    return shlex.join([*words, "--", *settings.command])
