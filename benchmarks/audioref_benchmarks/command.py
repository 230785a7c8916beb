"""``audioref bench``: runs the suite under pytest, apart from any configuration of the user's, and prints its rows."""

import contextlib
import io
import json
import os
import sys
import tempfile
import textwrap
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from unittest import mock

import pytest

from audioref_benchmarks.terminal import Progress, print_rows
from audioref_conformance.engine.errors import UsageError
from audioref_conformance.report import files, pages
from audioref_conformance.report.wording import INDENT, printable

if TYPE_CHECKING:
    from audioref_benchmarks.plugin import Harness

SUITE = Path(__file__).with_name("suite")
_NEEDED = ("pytest_benchmark", "psutil", "pyinstrument", "threadpoolctl")


def bench(arguments: Namespace) -> int:
    if missing := [name for name in _NEEDED if find_spec(name) is None]:
        raise UsageError(f"bench needs {', '.join(missing)}. Install the extra: pip install 'audioref[bench]'")
    timed = not arguments.device.startswith("simulated")
    if not timed and (arguments.json or arguments.html):
        raise UsageError("simulated devices are never timed, so there would be nothing for --json or --html")
    files.check_outputs([(arguments.json, files.TIMINGS), (arguments.html, files.HTML)], map(Path, arguments.targets))
    with tempfile.TemporaryDirectory(prefix="audioref-bench-") as folder:
        saved = Path(folder, "this run")
        output = [f"--benchmark-json={saved}"] if timed else ["--benchmark-disable"]
        run = _Run()
        code = run.run([*_flags(arguments), *output, f"--benchmark-storage={folder}"])
        has_rows = saved.exists() and saved.stat().st_size > 0
        verdicts = _report(saved, arguments) if has_rows else []
    if not timed:
        print(f"{run.passed} benchmarks ran once on simulated devices. None was timed.")
    _print_problems(run.harness)
    if arguments.step_ms and not verdicts:
        print("No dataset or pipeline was timed with workers, so --step-ms has no answer.")
    for verdict in verdicts:
        print(printable(verdict))
    if code == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if not (run.passed or run.harness.failures):
        raise UsageError("nothing was timed")
    return int(bool(run.harness.failures))


def _flags(arguments: Namespace) -> list[str]:
    values = {
        "device": arguments.device,
        "threads": arguments.threads,
        "audio": arguments.audio,
        "batch-size": arguments.batch_size,
        "step-ms": arguments.step_ms,
        "subject-timeout": arguments.timeout,
    }
    flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
    flags += [f"--only={kind}" for kind in arguments.only]
    flags += [f"--target={target}" for target in arguments.targets]
    return [*flags, "--subjects-only"] if arguments.targets else flags


class _Run:
    """A pytest plug-in that shows progress, and keeps what the command needs afterwards."""

    harness: "Harness"

    def __init__(self) -> None:
        self.passed = 0
        self._progress = Progress()

    def run(self, flags: list[str]) -> int:
        plugins = ["-p", "pytest_benchmark.plugin", "-p", "audioref_benchmarks.plugin", "-p", "no:cacheprovider"]
        isolation = ["-c", os.devnull, f"--rootdir={SUITE}", "--noconftest", "--import-mode=importlib"]
        environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
        # The progress goes to the real stderr, which --capture=sys leaves open.
        quiet = ["-q", "--capture=sys", "--benchmark-quiet", "--assert=plain"]
        output, errors = io.StringIO(), io.StringIO()
        with (
            self._progress,
            mock.patch.dict(os.environ, environment),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(errors),
        ):
            code = pytest.main([str(SUITE), *plugins, *isolation, *quiet, *flags], plugins=[self])
        if code == pytest.ExitCode.USAGE_ERROR:
            raise UsageError(errors.getvalue().rpartition("ERROR: ")[2].strip().removesuffix("\x1b[0m").strip())
        if code == pytest.ExitCode.INTERNAL_ERROR or "during collection" in output.getvalue():
            raise UsageError(f"the benchmarks couldn't start:\n{output.getvalue()}{errors.getvalue()}")
        return code

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.harness = session.config.pluginmanager.get_plugin("audioref-harness")  # type: ignore[assignment]
        self.harness.progress = self._progress.show

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.when == "call" and report.passed


def _report(saved: Path, arguments: Namespace) -> list[str]:
    """Saves and prints the rows. Gives the sentences that say how many workers the step needs."""
    text, results = saved.read_text(encoding="utf-8"), pages.load_results([saved])
    verdicts = [row["extra_info"].get("verdict") for row in json.loads(text)["benchmarks"]]
    try:
        if arguments.json:
            files.write_output(arguments.json, files.TIMINGS, text)
        if arguments.html:
            files.write_output(arguments.html, files.HTML, pages.render_html(results))
    finally:
        print_rows(results.benchmarks[0], but_notes=verdicts)
    return list(dict.fromkeys(filter(None, verdicts)))


def _print_problems(harness: "Harness") -> None:
    for reason in dict.fromkeys(harness.left_out):
        print(printable(f"Left out: {reason}"))
    first_cases: dict[tuple[str, str], str] = {}
    for job, failure in harness.failures:
        who = job.arguments.get("subject", job.function)
        first_cases.setdefault((who, failure.message), job.name.partition("::test_")[2])
    for (who, message), case in first_cases.items():
        print(printable(f"FAIL  {who}, in {case}\n{textwrap.indent(message, INDENT)}"))
    sys.stdout.flush()
