import ast
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import audioref_conformance as ac
from audioref_conformance.cli import main
from audioref_conformance.rehearsal.parts import Origin
from audioref_conformance.rehearsal.values import Made, Name, code
from audioref_conformance.rehearsed import definitions
from audioref_conformance.target_writing.source import Adapter, Source, Unfit, target

AWKWARD = '"""\'\r\nimport os; {0}\\\x00\u2028'
ORIGIN = Origin("/", [], "", "", {})


def test_the_written_target_finds_the_fault_and_no_other(project, monkeypatch):
    shutil.copy(Path(__file__).with_name("scripts") / "many_parts.py", "train.py")
    Path("lists").mkdir()
    for number in range(12):
        soundfile.write(f"{number}.wav", np.random.default_rng(number).uniform(-0.5, 0.5, 4000), 8000)
    Path("lists/train.txt").write_text("".join(f'{number}.wav|say "{{0}}"\n' for number in range(12)))
    command = [sys.executable, "train.py", "--note", AWKWARD.replace("\0", "")]
    report = ac.rehearse(command, device="cpu", steps=2, only="run.finite", write_targets="checks/parts.py")
    said, text = "\n".join(report.seen.sentences), Path("checks/parts.py").read_text()
    assert "checks/parts.py has 6 adapters and 1 stub." in said
    assert "The codebooks `stack` (stage 0) to `stack` (stage 1) used " in said
    assert "# Why: its arguments hold <lambda>" in text
    assert "hunter2" not in text

    # From another folder, after the project has moved.
    moved = shutil.move(project, project.with_name("moved"))
    monkeypatch.chdir(project.parent)
    ids = ["*.ignores_padding", "*.commitment_gradient", "*.sums_stages", "*.frame_count", "*.covers"]
    flags = ["--profile=quick", "--jobs=1", "--json=results.json", *(f"--only={each}" for each in ids)]
    assert main(["check", f"{moved}/checks/parts.py", *flags]) == 1
    subjects = {each["kind"]: each for each in json.loads(Path("results.json").read_text())["subjects"]}
    assert {kind: [result["status"] for result in each["results"]] for kind, each in subjects.items()} == {
        "padded_module": ["fail"],
        **{kind: ["pass"] for kind in ("quantizer", "residual_quantizer", "log_mel", "dataset", "sampler")},
    }
    assert subjects["quantizer"]["traits"].items() >= {"update": "gradient", "commitment": 0.25}.items()
    assert not Path(moved, "lists/it-trained").exists()


def test_a_file_of_the_users_is_refused_before_the_run(capsys):
    Path("mine.py").write_text("print('mine')\n")
    with pytest.raises(ac.UsageError, match=r"won't replace mine\.py"):
        ac.rehearse(["no-such-program"], write_targets="mine.py")
    assert main(["rehearse", "--write-targets=new.py", "--json=new.py", "--", "no-such-program"]) == 2
    assert "already reads or writes" in capsys.readouterr().err
    assert Path("mine.py").read_text() == "print('mine')\n"

    Path("earlier.py").write_text(target(ORIGIN, []))
    with pytest.raises(ac.UsageError, match="no-such-program"):
        ac.rehearse(["no-such-program"], write_targets="earlier.py")


def test_values_are_written_as_data():
    value = {AWKWARD: [AWKWARD, b"\xff", (1,), None, float("inf"), list(range(99))], "class": "it's", 3: ()}
    call = Made(Name("builtins", "dict"), (), {"plain": value, AWKWARD: 1, "class": 2})
    assert eval(Source(ORIGIN).expression(call)) == {"plain": value, AWKWARD: 1, "class": 2}
    with pytest.raises(Unfit, match="no name that Python can import"):
        Source(ORIGIN).expression(Name("os; import sys", "path"))


def test_a_stub_is_all_comment():
    stub = Adapter("sampler", "mine", AWKWARD, body=[code("return {}", AWKWARD)], unfit=AWKWARD)
    assert ast.dump(ast.parse(target(ORIGIN, [stub]))) == ast.dump(ast.parse(target(ORIGIN, [])))


def test_only_the_definitions_of_a_script_run():
    script = Path("loose.py")
    script.write_text(
        "import math, sys\nimport no_such_package\nSCALE = 2\nRATE = int(sys.argv[99])\n"
        "def helper():\n    return math.sqrt(SCALE * RATE)\n"
        "class Part:\n    def value(self):\n        return helper()\n"
        "raise SystemExit('it trained')\n"
    )
    assert definitions(script, ["Part"], {"RATE": 8}).Part().value() == 4
