"""The options that every command with verdicts shares: --json, --junit, --html, --strict and the known failures.

A command adds them with ``cli.add_verdict_options``, calls ``prepare`` before its run, and ``conclude`` after it.
"""

import json
import sys
from argparse import Namespace
from collections.abc import Collection, Iterable
from pathlib import Path

from audioref_conformance.engine.known import KnownFailure, read_known
from audioref_conformance.engine.results import Run
from audioref_conformance.report import files, known_file
from audioref_conformance.report.junit import render_junit
from audioref_conformance.report.terminal import print_run
from audioref_conformance.report.wording import printable


def prepare(arguments: Namespace, inputs: Collection[Path]) -> list[KnownFailure]:
    """Refuses outputs that can't be written or would destroy something. Gives the failures that --known lists."""
    known = read_known(arguments.known) if arguments.known else []
    files.check_outputs(
        [(arguments.json, files.RESULTS), (arguments.junit, files.JUNIT), (arguments.html, files.HTML)],
        [arguments.known, arguments.write_known, *inputs],
    )
    if arguments.write_known:
        files.check_writable(arguments.write_known, inputs)
        known_file.check_extendable(arguments.write_known)
    return known


def conclude(run: Run, known: Collection[KnownFailure], planned: known_file.Planned, arguments: Namespace) -> int:
    """Saves and prints the run, and gives its exit code. ``planned`` includes what --only and --subject left out."""
    outdated = known_file.outdated_globs(known, planned, run)
    try:
        save(run, arguments)
    finally:
        print_run(run, arguments.verbose)
        warn([*known_file.unmatched(known, planned), *outdated])
    passed_unexpectedly = outdated or any(result.unexpected_pass for result in run.results)
    return run.exit_code(arguments.strict) or int(arguments.strict_known and bool(passed_unexpectedly))


def save(run: Run, arguments: Namespace) -> None:
    if arguments.json:
        files.write_output(arguments.json, files.RESULTS, json.dumps(run.to_json(), indent=1) + "\n")
    if arguments.junit:
        files.write_output(arguments.junit, files.JUNIT, render_junit(run, arguments.strict, arguments.strict_known))
    if arguments.html:
        from audioref_conformance.report import pages

        files.write_output(arguments.html, files.HTML, pages.render_html(pages.results_from_run(run.to_json())))
    if arguments.write_known:
        known_file.add_failures(arguments.write_known, run)


def warn(problems: Iterable[str]) -> None:
    for problem in problems:
        print(f"audioref: warning: {printable(problem)}", file=sys.stderr)
