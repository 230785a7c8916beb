"""Checks subjects against their requirements, several at a time."""

import os
import shlex
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from audioref_conformance.engine.known import KnownFailure, check_ids, known_reason, read_known
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import SubjectPlan, select
from audioref_conformance.engine.requirement import Rule
from audioref_conformance.engine.results import Outcome, Result, SubjectReport
from audioref_conformance.engine.session import Session, SubjectRunner
from audioref_conformance.engine.targets import REFERENCE, Target

Listener = Callable[[SubjectPlan, Result], None]

# Each hang costs the whole time limit.
_MOST_HANGS = 3
_MOST_JOBS = 4


def plan_run(
    session: Session,
    targets: Sequence[Target],
    options: Options,
    only: Sequence[str] = (),
    subjects: Sequence[str] = (),
    known: Collection[KnownFailure] = (),
) -> list[SubjectPlan]:
    """Import every target and choose what to check. Raises ``UsageError`` before anything is checked."""
    plans = [plan for target in dict.fromkeys(targets) for plan in session.load(target, options)]
    check_ids(known, {plan.kind: [rule.id for rule in plan.rules] for plan in plans})
    return select(plans, only, subjects)


def check_subjects(
    session: Session,
    plans: Sequence[SubjectPlan],
    options: Options,
    known: Collection[KnownFailure] = (),
    listener: Listener = lambda plan, result: None,
    jobs: int | None = None,
) -> list[SubjectReport]:
    """``listener`` hears each result as it comes, on another thread."""

    def report(plan: SubjectPlan) -> SubjectReport:
        expected = [*known, *(entry for path in plan.target.known_failure_files for entry in read_known(path))]
        results = {}
        with session.runner(plan, options) as runner:
            began = time.monotonic()
            for rule, outcome in _outcomes(runner, plan):
                results[rule] = _result(plan, options, rule, outcome, expected, time.monotonic() - began)
                listener(plan, results[rule])
                began = time.monotonic()
        return SubjectReport(plan.name, plan.kind, plan.target.name, plan.traits, [results[r] for r in plan.rules])

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = ThreadPoolExecutor(jobs or min(cores, _MOST_JOBS))
    try:
        return list(threads.map(report, plans))
    finally:
        # After Ctrl-C the threads end only once the caller has closed the session.
        threads.shutdown(wait=False, cancel_futures=True)


def _outcomes(runner: SubjectRunner, plan: SubjectPlan) -> Iterator[tuple[Rule, Outcome]]:
    yield from ((r, Outcome("not_applicable", plan.ruled_out[r.id])) for r in plan.rules if r.id in plan.ruled_out)
    rules = [rule for rule in plan.rules if rule.id not in plan.ruled_out]
    smoke = runner.smoke() if rules else Outcome("pass")
    if smoke.status == "fail":
        # Every requirement would end the same way, so the first must stands for them all.
        first = min(rules, key=lambda rule: rule.level != "must")
        yield first, replace(smoke, example="on the first, plain call")
        rules.remove(first)
        smoke = Outcome("skipped", f"the subject hangs or crashes on the plainest input: see {first.id}")
    for rule in rules:
        if smoke.status != "pass":
            yield rule, smoke
        elif runner.hangs >= _MOST_HANGS:
            yield rule, Outcome("skipped", f"the subject has hung {_MOST_HANGS} times; mend that first")
        else:
            yield rule, runner.run("check", rule.id)


def _result(
    plan: SubjectPlan, options: Options, rule: Rule, outcome: Outcome, known: Collection[KnownFailure], seconds: float
) -> Result:
    reason = known_reason(known, plan.name, rule.id)
    message = outcome.message
    if reason and outcome.status == "pass":
        message = f"unexpected pass: it is listed as a known failure ({reason})\n{message}".strip()
    return Result(
        id=rule.id,
        level=rule.level,
        status="known" if reason and outcome.status == "fail" else outcome.status,
        message=message,
        example=outcome.example,
        rerun=_rerun(plan, options, rule),
        rule=rule.text,
        harm=rule.harm,
        tier=outcome.tier,
        known_reason=reason,
        seconds=round(seconds, 3),
    )


def _rerun(plan: SubjectPlan, options: Options, rule: Rule) -> str:
    changed = {
        name: value
        for name in ("profile", "device", "audio", "timeout")
        if (value := getattr(options, name)) != getattr(Options(), name)
    }
    if not plan.target.name:
        keywords = "".join(f", {name}={str(v) if name == 'audio' else v!r}" for name, v in changed.items())
        return f"ac.check({plan.name}, only={rule.id!r}, seed={options.seed}{keywords})"
    words = ["audioref", "check", *([] if plan.target.name == REFERENCE else [plan.target.name])]
    words += ["--only", rule.id, "--seed", str(options.seed)]
    words += ["--subject", plan.name] if plan.has_siblings or plan.target.pickled else []
    words += [word for name, value in changed.items() for word in (f"--{name}", str(value))]
    return shlex.join(words + ["--strict"] * (rule.level == "should"))
