import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from audioref_conformance.cli import main
from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.known import read_known
from audioref_conformance.engine.results import Result, Run, SubjectReport
from audioref_conformance.report import files, known_file, pages
from audioref_conformance.report.junit import render_junit

SAVED = Path(__file__).parents[1] / "released/0.1.0/results.json"
COMMAND = [sys.executable, "-m", "audioref_conformance"]
TIMINGS = json.dumps({"machine_info": {}, "benchmarks": []}, indent=4)


def failed_run(name="mine"):
    return Run({}, [SubjectReport(name, "window", results=[Result("window.reset", "must", "fail", "wrong")])])


def test_an_output_replaces_its_own_format_and_no_other(tmp_path):
    path, run = tmp_path / "out", failed_run()
    path.write_text(TIMINGS)
    timings, verdicts = pages.load_results([path]), pages.results_from_run(run.to_json())
    texts = {
        files.RESULTS: [json.dumps(run.to_json(), indent=1), SAVED.read_text()],
        files.TIMINGS: [TIMINGS],
        files.JUNIT: [render_junit(run, strict=False)],
        files.HTML: [pages.render_html(verdicts), pages.render_html(timings)],
        files.MARKDOWN: [pages.render_markdown(verdicts), pages.render_markdown(timings)],
        None: ["import os\n", '{"schema": 1, "clips": []}', "## Benchmarks\n\nMine.", "<!doctype html><title>Mine"],
    }
    for held_form, held in ((form, text) for form in texts for text in texts[form]):
        for form in filter(None, texts):
            path.write_text(held, encoding="utf-8")
            if form is held_form:
                files.write_output(path, form, "new")
            else:
                with pytest.raises(UsageError, match="won't replace"):
                    files.write_output(path, form, "new")
            assert path.read_text(encoding="utf-8") == ("new" if form is held_form else held)


@pytest.mark.parametrize(
    "command",
    ["check --json", "check --junit", "check --html", "bench --json", "bench --html", "report a.json --markdown"],
)
def test_an_option_taken_for_a_switch_destroys_nothing(command, write, capsys):
    target = write("my_targets.py", "")
    before = target.read_bytes()
    assert main([*command.split(), str(target)]) == 2
    assert f"won't replace {target}" in capsys.readouterr().err
    assert target.read_bytes() == before


def test_an_output_keeps_its_mode_and_the_link_to_it(tmp_path):
    private, link = tmp_path / "private.md", tmp_path / "link.md"
    private.touch(0o600)
    link.symlink_to(private)
    assert main(["report", str(SAVED), "--markdown", str(link)]) == 0
    assert link.is_symlink()
    assert (private.stat().st_mode & 0o777, private.read_text(encoding="utf-8")[:14]) == (0o600, "## Conformance")


@pytest.mark.parametrize("mode", ["a", "w"])
def test_standard_output_is_added_to(mode, tmp_path):
    with open(tmp_path / "log", mode) as log:
        print("before", file=log, flush=True)
        subprocess.run([*COMMAND, "report", SAVED, "--markdown", "/dev/stdout"], stdout=log, check=True)
        print("after", file=log)
    report = pages.render_markdown(pages.load_results([SAVED]))
    assert (tmp_path / "log").read_text(encoding="utf-8") == f"before\n{report}after\n"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_exit_2_and_one_line():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "list", "--peers"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "audioref: [Errno 28] No space left on device\n")


def test_runs_that_end_together_keep_each_others_entries_and_the_users_text(tmp_path):
    path, names = tmp_path / "known.toml", [f"crop[{number}]" for number in range(16)]
    held = "\ufeffschema = 1\r\n# Überprüft".encode()
    path.write_bytes(held)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: known_file.add_failures(path, failed_run(name)), names * 2))
    assert path.read_bytes().startswith(held)
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")
    assert [sum(entry.matches(name, "window.reset") for entry in read_known(path)) for name in names] == [1] * 16


def test_a_subjects_exact_name_is_no_pattern(write, cli):
    source = """
        def named(name):
            return ac.window()(type(name, (audioref.ValueWindow,), {}))
        subjects = [named("crop[ab]"), named("cropa")]
    """
    run = cli("check", write("t.py", source), "--only", "window.reset", "--subject", "crop[ab]", "--json", "out.json")
    assert list(run.results) == ["crop[ab]"]
