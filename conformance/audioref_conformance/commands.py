"""What each command of the command line does. Each returns the exit code."""

import contextlib
import json
import textwrap
from argparse import Namespace
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.known import read_known
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.results import Run
from audioref_conformance.engine.run import check_subjects, plan_run
from audioref_conformance.engine.session import Session
from audioref_conformance.engine.targets import REFERENCE, Target, check_exists, peer_names
from audioref_conformance.engine.traits import suggestion
from audioref_conformance.kinds import KIND_NAMES, load_kind
from audioref_conformance.report import spec
from audioref_conformance.report.files import check_writable, write_whole
from audioref_conformance.report.junit import render_junit
from audioref_conformance.report.terminal import LiveProgress, print_run
from audioref_conformance.report.wording import INDENT, LABELS, printable


def check(arguments: Namespace) -> int:
    options = Options(arguments.profile, arguments.seed, arguments.device, arguments.audio, arguments.timeout)
    if arguments.jobs is not None and arguments.jobs < 1:
        raise UsageError(f"--jobs must be at least 1, got {arguments.jobs}")
    targets = _targets(arguments.targets or [REFERENCE])
    known = read_known(arguments.known) if arguments.known else []
    check_writable([arguments.json, arguments.junit, arguments.html], [arguments.known, *map(Path, arguments.targets)])
    with contextlib.closing(Session()) as session:
        environment = session.environment(options)
        plans = plan_run(session, targets, options, arguments.only, arguments.subject, known)
        with LiveProgress(plans) as progress:
            run = Run(environment, check_subjects(session, plans, options, known, progress, arguments.jobs))
    try:
        _save(run, arguments)
    finally:
        print_run(run, arguments.verbose)
    return run.exit_code(arguments.strict)


def diff(arguments: Namespace) -> int:
    options = Options(arguments.profile, arguments.seed, arguments.device, timeout=arguments.timeout)
    targets, statuses = _targets(arguments.targets), set()
    with contextlib.closing(Session()) as session:
        session.environment(options)
        for plan in plan_run(session, targets, options, subjects=arguments.subject):
            with session.runner(plan, options) as runner:
                outcome = runner.run("compare")
            statuses.add(outcome.status)
            label = (LABELS | {"pass": "SAME", "fail": "DIFF"})[outcome.status]
            smallest = f"smallest input that differs: {outcome.example}: " if outcome.example else ""
            details = textwrap.indent(smallest + outcome.message, INDENT)
            print(printable(f"{label:<5} {plan.name} ({plan.kind})\n{details}"), flush=True)
    if statuses.isdisjoint({"pass", "fail"}):
        raise UsageError("nothing was compared")
    return 2 if "error" in statuses else int("fail" in statuses)


def list_requirements(arguments: Namespace) -> int:
    if arguments.peers:
        print("\n".join(f"peers:{name}" for name in peer_names()))
        return 0
    globs = [f"{glob}.*" if glob in KIND_NAMES else glob for glob in arguments.globs or ["*"]]
    rules = [requirement.rule for name in KIND_NAMES for requirement in load_kind(name).requirements.values()]
    for glob in globs:
        if not any(fnmatchcase(rule.id, glob) for rule in rules):
            raise UsageError(f"{glob!r} matches no requirement.{suggestion(glob, KIND_NAMES)}")
    shown = [rule for rule in rules if any(fnmatchcase(rule.id, glob) for glob in globs)]
    width = max(len(rule.id) for rule in shown)
    for rule in shown:
        print(f"{rule.id:<{width}}  {rule.level:<6}  {rule.text.partition('. ')[0].rstrip('.')}.")
    return 0


def explain(arguments: Namespace) -> int:
    kind_name, dot, _ = arguments.name.partition(".")
    if dot and kind_name not in KIND_NAMES:
        raise UsageError(f"there is no requirement {arguments.name!r}; `audioref list` shows them all")
    kind = load_kind(kind_name)
    if dot and arguments.name not in kind.requirements:
        raise UsageError(f"there is no requirement {arguments.name!r}.{suggestion(arguments.name, kind.requirements)}")
    print(spec.explain_requirement(kind, kind.requirements[arguments.name]) if dot else spec.explain_kind(kind))
    return 0


def init(arguments: Namespace) -> int:
    print(load_kind(arguments.kind).template, end="")
    return 0


def report(arguments: Namespace) -> int:
    from audioref_conformance.report import pages

    check_writable([arguments.html, arguments.markdown], arguments.files)
    results = pages.load_results(arguments.files)
    if arguments.html:
        write_whole(arguments.html, pages.render_html(results))
    if arguments.markdown:
        write_whole(arguments.markdown, pages.render_markdown(results))
    if not (arguments.html or arguments.markdown):
        print(pages.render_markdown(results), end="")
    return 0


def _targets(names: list[str]) -> list[Target]:
    targets = [Target(name) for name in names]
    for target in targets:
        check_exists(target)
    return targets


def _save(run: Run, arguments: Namespace) -> None:
    if arguments.json:
        write_whole(arguments.json, json.dumps(run.to_json(), indent=1) + "\n")
    if arguments.junit:
        write_whole(arguments.junit, render_junit(run, arguments.strict))
    if arguments.html:
        from audioref_conformance.report import pages

        write_whole(arguments.html, pages.render_html(pages.results_from_run(run.to_json())))


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "check": check,
    "diff": diff,
    "list": list_requirements,
    "explain": explain,
    "init": init,
    "report": report,
}
