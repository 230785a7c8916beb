"""Checks subjects against their requirements, several at a time."""

import os
import shlex
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from audioref_conformance.engine.known import KnownFailure, check_ids, ids_by_kind, known_reason
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import SubjectPlan, select
from audioref_conformance.engine.probing import find_hints
from audioref_conformance.engine.requirement import Rule
from audioref_conformance.engine.results import FIRST_CALL, Outcome, Result, SubjectReport
from audioref_conformance.engine.runner import SubjectRunner
from audioref_conformance.engine.session import Session
from audioref_conformance.engine.targets import REFERENCE, Target

Listener = Callable[[SubjectPlan, Rule], None]

# Each hang costs the whole time limit.
_MOST_HANGS = 3
_MOST_JOBS = 4
_LEAST_HINT_SECONDS = 10.0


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
    check_ids(known, ids_by_kind(rule for plan in plans for rule in plan.rules))
    return select(plans, only, subjects)


def check_subjects(
    session: Session,
    plans: Sequence[SubjectPlan],
    options: Options,
    known: Collection[KnownFailure] = (),
    listener: Listener = lambda plan, rule: None,
    jobs: int | None = None,
) -> list[SubjectReport]:
    """``listener`` hears of each rule when it has been checked, on another thread."""

    def report(plan: SubjectPlan) -> SubjectReport:
        outcomes, seconds = {}, {}
        with SubjectRunner(session, plan, options) as runner:
            began = time.monotonic()
            for rule, outcome in _outcomes(runner, plan):
                outcomes[rule.id], seconds[rule.id] = outcome, time.monotonic() - began
                listener(plan, rule)
                began = time.monotonic()
            # So that hints at most double the time, unless that is too short to find any.
            allowance = max(session.start_up_seconds + sum(seconds.values()), _LEAST_HINT_SECONDS)
            hints = find_hints(runner, outcomes, allowance) if options.hints else {}
        results = [
            _result(
                plan, options, rule, outcomes[rule.id], [*known, *plan.known], seconds[rule.id], hints.get(rule.id, "")
            )
            for rule in plan.rules
        ]
        return SubjectReport(plan.name, plan.kind, plan.target.name, plan.traits, results)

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
        yield first, replace(smoke, example=FIRST_CALL)
        rules.remove(first)
        message = f"the subject hangs or crashes on the plainest input: see {first.id}"
        smoke = Outcome("skipped", message, cause=smoke.cause)
    if smoke.status != "pass":
        cause = smoke.cause or ("the first call" if smoke.status == "error" else "")
        yield from ((rule, replace(smoke, cause=cause)) for rule in rules)
        return
    edges = {rule: runner.check_edge(rule.id) for rule in plan.edges} if rules else {}
    yield from ((rule, outcome) for rule, outcome in edges.items() if rule in rules)
    for rule in (rule for rule in rules if rule not in edges):
        if len(runner.hangs) >= _MOST_HANGS:
            message = f"the subject has hung {_MOST_HANGS} times; mend that first"
            yield rule, Outcome("skipped", message, cause=runner.hangs[-1])
        else:
            yield rule, runner.check(rule.id)


def _result(
    plan: SubjectPlan,
    options: Options,
    rule: Rule,
    outcome: Outcome,
    known: Collection[KnownFailure],
    seconds: float,
    hint: str,
) -> Result:
    # A subject that doesn't survive its first call hasn't been checked, whatever is known of the rule that says so.
    excusable = outcome.example != FIRST_CALL
    reason = known_reason(known, plan.name, rule.id, outcome.status == "fail") if excusable else ""
    outcome = outcome.known_for(reason)
    return Result(
        id=rule.id,
        level=rule.level,
        status=outcome.status,
        message=outcome.message,
        example=outcome.example,
        rerun=_rerun(plan, options, rule),
        rule=rule.text,
        harm=rule.harm,
        tier=outcome.tier,
        known_reason=reason,
        seconds=round(seconds, 3),
        hint=hint,
        cause=outcome.cause,
        chart=outcome.chart,
        headline=rule.headline,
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
    words += ["--strict"] if rule.level == "should" else []
    return shlex.join(words)
