"""What each command of the command line does. Each returns the exit code."""

import contextlib
import sys
import textwrap
from argparse import Namespace
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from audioref_conformance import run_outputs
from audioref_conformance.engine.errors import UsageError, suggestion
from audioref_conformance.engine.kind import Kind
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import SubjectPlan, select
from audioref_conformance.engine.registry import kind_names, load_kind, load_plugins, usable_kinds
from audioref_conformance.engine.results import Run
from audioref_conformance.engine.run import check_subjects, plan_run
from audioref_conformance.engine.runner import SubjectRunner
from audioref_conformance.engine.session import Session
from audioref_conformance.engine.targets import REFERENCE, load_kinds
from audioref_conformance.peers import find_target, peer_names
from audioref_conformance.report import files, spec
from audioref_conformance.report.terminal import LiveProgress
from audioref_conformance.report.wording import INDENT, LABELS, printable


def check(arguments: Namespace) -> int:
    options = Options(arguments.profile, arguments.seed, arguments.device, arguments.audio, arguments.timeout)
    if arguments.jobs is not None and arguments.jobs < 1:
        raise UsageError(f"--jobs must be at least 1, got {arguments.jobs}")
    targets = [find_target(name) for name in arguments.targets or [REFERENCE]]
    known = run_outputs.prepare(arguments, [*map(Path, arguments.targets)])
    with contextlib.closing(Session()) as session, LiveProgress() as progress:
        environment = session.environment(options)
        run_outputs.warn(session.plugin_problems(options))
        everything = plan_run(session, targets, options, known=known)
        plans = select(everything, arguments.only, arguments.subject)
        progress.begin(plans)
        run = Run(environment, check_subjects(session, plans, options, known, progress, arguments.jobs))
    planned = [(plan.name, rule.id) for plan in everything for rule in plan.rules]
    return run_outputs.conclude(run, known, planned, arguments)


def rehearse(arguments: Namespace) -> int:
    from audioref_conformance.rehearse_command import command

    return command(arguments)


def diff(arguments: Namespace) -> int:
    options = Options(arguments.profile, arguments.seed, arguments.device, arguments.audio, arguments.timeout)
    targets, statuses = [find_target(name) for name in arguments.targets], set()
    with contextlib.closing(Session()) as session:
        session.environment(options)
        everything = plan_run(session, targets, options)
        plans, against = select(everything, subjects=arguments.subject), None
        if arguments.against:
            against = _subject_to_compare_with(session, everything, options, arguments.against)
            plans = [plan for plan in plans if plan.kind == against.kind and plan != against]
        for plan in plans:
            with SubjectRunner(session, plan, options) as runner:
                outcome = runner.compare(against)
            statuses.add(outcome.status)
            label = (LABELS | {"pass": "SAME", "fail": "DIFF"})[outcome.status]
            smallest = f"smallest input that differs: {outcome.example}: " if outcome.example else ""
            details = textwrap.indent(smallest + outcome.message, INDENT)
            print(printable(f"{label:<5} {plan.name} ({plan.kind})\n{details}"), flush=True)
    if statuses.isdisjoint({"pass", "fail"}):
        raise UsageError("nothing was compared")
    return 2 if "error" in statuses else int("fail" in statuses)


def _subject_to_compare_with(session: Session, plans: list[SubjectPlan], options: Options, name: str) -> SubjectPlan:
    named = [plan for plan in plans if plan.name == name]
    if len(named) != 1:
        hint = "" if named else suggestion(name, (plan.name for plan in plans))
        raise UsageError(f"--against {name!r} must name one subject of the targets, and names {len(named)}.{hint}")
    with SubjectRunner(session, named[0], options) as runner:
        if (smoke := runner.smoke()).status != "pass":
            raise UsageError(f"nothing can be compared with {name}: {smoke.message}")
    return named[0]


def bench(arguments: Namespace) -> int:
    # The benchmarks import this package, so it reaches them only when asked to.
    from audioref_benchmarks import command

    return command.bench(arguments)


def list_requirements(arguments: Namespace) -> int:
    if arguments.peers:
        print("\n".join(f"peers:{name}" for name in peer_names()))
        return 0
    defined = _kinds_of_targets(arguments)
    kinds = {kind.name: kind for kind in usable_kinds()} | defined
    if arguments.kinds:
        width = max(map(len, kinds))
        print(printable("\n".join(f"{name:<{width}}  {kind.summary}" for name, kind in kinds.items())))
        return 0
    globs = [f"{glob}.*" if glob in kinds else glob for glob in arguments.globs or ["*"]]
    rules = [requirement.rule for kind in kinds.values() for requirement in kind.requirements.values()]
    for glob in globs:
        if not any(fnmatchcase(rule.id, glob) for rule in rules):
            raise UsageError(f"{glob!r} matches no requirement.{suggestion(glob, kinds)}")
    shown = [rule for rule in rules if any(fnmatchcase(rule.id, glob) for glob in globs)]
    width = max(len(rule.id) for rule in shown)
    for rule in shown:
        print(f"{rule.id:<{width}}  {rule.level:<6}  {rule.text.partition('. ')[0].rstrip('.')}.")
    return 0


def explain(arguments: Namespace) -> int:
    kind_name, dot, _ = arguments.name.partition(".")
    defined = _kinds_of_targets(arguments)
    if dot and kind_name not in [*defined, *kind_names()]:
        raise UsageError(f"there is no requirement {arguments.name!r}; `audioref list` shows them all")
    kind = defined.get(kind_name) or load_kind(kind_name)
    if dot and arguments.name not in kind.requirements:
        raise UsageError(f"there is no requirement {arguments.name!r}.{suggestion(arguments.name, kind.requirements)}")
    print(spec.explain_requirement(kind, kind.requirements[arguments.name]) if dot else spec.explain_kind(kind))
    return 0


def init(arguments: Namespace) -> int:
    if arguments.kind in ("tox", "github"):
        from audioref_conformance import recipes

        is_tox = arguments.kind == "tox"
        print(recipes.tox_ini(arguments.target, arguments.rehearse) if is_tox else recipes.github_workflow(), end="")
        return 0
    kind = _kinds_of_targets(arguments).get(arguments.kind) or load_kind(arguments.kind)
    print(kind.template, end="")
    return 0


def report(arguments: Namespace) -> int:
    from audioref_conformance.report import pages

    # Only a folder has anything to glob. One without results is refused by name.
    saved = [file for path in arguments.files for file in sorted(path.glob("*.json")) or [path]]
    files.check_outputs([(arguments.html, files.HTML), (arguments.markdown, files.MARKDOWN)], saved)
    results = pages.load_results(saved)
    if arguments.html:
        files.write_output(arguments.html, files.HTML, pages.render_html(results))
    if arguments.markdown:
        files.write_output(arguments.markdown, files.MARKDOWN, pages.render_markdown(results))
    if not (arguments.html or arguments.markdown):
        print(pages.render_markdown(results), end="")
    return 0


def _kinds_of_targets(arguments: Namespace) -> dict[str, Kind]:
    """Imports the plug-ins and each ``--target``, which may also add requirements to other kinds."""
    with contextlib.redirect_stdout(sys.stderr):
        run_outputs.warn(load_plugins())
        return {kind.name: kind for name in arguments.target for kind in load_kinds(find_target(name))}


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "rehearse": rehearse,
    "check": check,
    "diff": diff,
    "bench": bench,
    "list": list_requirements,
    "explain": explain,
    "init": init,
    "report": report,
}
