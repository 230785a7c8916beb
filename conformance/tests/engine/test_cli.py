import re
import shlex
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import pytest
import soundfile

from audioref_conformance.cli import main

UNPADDED = """
    @ac.sampler(tail="pad")
    def train_sampler(size, world_size, rank, seed, shuffle):
        print("noise from the subject")
        return audioref.ShardedSampler(range(size), world_size, rank, shuffle, seed, tail="exact")
"""
WINDOW = """
    @ac.window()
    def any_size(size):
        return audioref.ValueWindow(max(1, size))
"""
KNOWN = 'schema = 1\n[[known]]\nsubject = "{}"\nid = "{}"\nreason = "why"\n'


def test_a_failure_is_shrunk_and_explained_and_its_rerun_command_repeats_it(write, cli, tmp_path):
    write("it's my targets.py", UNPADDED)
    run = cli("check", "it's my targets.py", "--json", "out.json", "--junit", "out.xml", "--html", "out.html")
    result = run.results["train_sampler"]["sampler.equal_steps"]
    assert run.code == 1
    assert (
        "The ranks take different numbers of steps in an epoch.\n"
        "  Ranks that take different numbers of steps hang in the last all-reduce.\n"
        "  FAIL  sampler.equal_steps (must)  train_sampler\n"
        "        size=1, world_size=2, seed=0, shuffle=False, epoch=0: "
        "rank 0 yields 1 steps in epoch 0, rank 1 yields 0\n"
        f"        rerun: {result['rerun']}\n"
    ) in run.out
    assert "Checked 18/23: 17 passed, 1 failed (1 must, 0 should), 5 not applicable." in run.out
    assert "noise" not in run.out + run.err
    assert "[23/23] train_sampler" in run.err
    assert run.json["schema"] == 1
    assert {"torch", "device", "seed"} <= run.json["environment"].keys()
    suites = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert suites.attrib == {"name": "audioref", "tests": "23", "failures": "1", "errors": "0", "skipped": "5"}
    assert "sampler.equal_steps" in (tmp_path / "out.html").read_text(encoding="utf-8")
    assert {path.name for path in tmp_path.iterdir()} <= {
        "it's my targets.py",
        "__pycache__",
        "out.json",
        "out.xml",
        "out.html",
    }

    rerun = cli(*shlex.split(result["rerun"])[1:], "--json", "out.json")
    assert rerun.code == 1
    assert rerun.results["train_sampler"]["sampler.equal_steps"] | {"seconds": 0} == result | {"seconds": 0}


def test_a_should_fails_only_a_strict_run_and_not_when_it_is_known(write, cli):
    write("t.py", WINDOW)
    write(
        "known.toml", KNOWN.format("any_*", "window.rejects_bad_size") + KNOWN.format("any_size", "window.reset")[11:]
    )
    only = ("--only", "window.rej*", "--only", "window.reset")
    assert (cli("check", "t.py", *only).code, cli("check", "t.py", *only, "--strict").code) == (0, 1)
    run = cli("check", "t.py", *only, "--strict", "--known", "known.toml", "--json", "out.json")
    assert (run.code, run.results["any_size"]["window.rejects_bad_size"]["status"]) == (0, "known")
    assert "XPASS window.reset" in run.out
    assert "1 passed unexpectedly" in run.out


def test_a_run_that_checks_nothing_is_no_success(write, cli):
    run = cli("check", write("t.py", UNPADDED), "--only", "sampler.endless")
    assert run.code == 2
    assert "the subject declares tail='pad'" in run.out
    assert "Nothing was checked" in run.out


def test_a_wrong_adapter_is_exit_2_and_the_others_are_still_checked(write, cli):
    write("t.py", WINDOW + "\n    @ac.window()\n    def wrong(size):\n        return 3\n")
    run = cli("check", "t.py", "--profile", "quick", "--json", "out.json")
    assert run.code == 2
    assert run.out.count("the adapter returned int, which has no append") == 1
    assert {result["status"] for result in run.results["wrong"].values()} == {"error"}
    assert run.results["any_size"]["window.last_n"]["status"] == "pass"


def test_a_subjects_text_stays_text(write, cli, tmp_path):
    source = r"""
        @ac.window()
        class hostile(audioref.ValueWindow):
            def reset(self):
                if hasattr(self, "_values"):
                    raise ValueError("[/red] <b>&\x00\x1b[2J \udc80")
                super().reset()
    """
    run = cli("check", write("t.py", source), "--only", "window.reset", "--junit", "out.xml", "--html", "out.html")
    assert r"[/red] <b>&\x00\x1b[2J \udc80" in run.out
    assert r"<b>&\x00" in ElementTree.parse(tmp_path / "out.xml").find(".//failure").get("message")
    assert "<b>&" not in (tmp_path / "out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "known", "message"),
    [
        (["check", "absent.py"], "", "target absent.py does not exist"),
        (["check", "./"], "", "is a folder"),
        (["check", "peers:torchdat"], "", "Did you mean 'torchdata'?"),
        (["check", "reference:samplers"], "", "Did you mean 'sampler'?"),
        (["check", "--audio", "absent"], "", "absent is not one"),
        (["check", "--timeout", "nan"], "", "timeout must be a positive"),
        (["check", "--jobs", "0"], "", "--jobs must be at least 1"),
        (["check", "--json", "t.py/out.json"], "", "can't write t.py/out.json"),
        (["check", "--write-known", "t.py"], "", "t.py is not TOML"),
        (["check", "--write-known", "k.toml"], "schema = 1\nknown = []", "as [[known]] tables"),
        (["check", "--html", "."], "", "it is a folder"),
        (["check", "t.py", "--json", "t.py"], "", "already reads or writes"),
        (["check", "--known", "absent.toml"], "", "can't read the known-failures file absent.toml"),
        (["check", "--known", "k.toml"], "{oops", "k.toml is not TOML"),
        (["check", "--known", "k.toml"], "", "has no schema line"),
        (["check", "--known", "k.toml"], "schema = 2", "has schema 2"),
        (["check", "--known", "k.toml"], "schema = 1\nknwon = []", "unknown field `knwon`"),
        (["check", "--known", "k.toml"], "schema = 1\nknown = 3", "Expected `array`, got `int` - at `$.known`"),
        (["check", "--known", "k.toml"], "schema = 1\nknown = [3]", "got `int` - at `$.known[0]`"),
        (["check", "--known", "k.toml"], KNOWN.replace("why", " "), "at `$.known[0].reason`"),
        pytest.param(["check", "--known", "k.toml"], "a = " + "[" * 5000, "k.toml is not TOML", id="deep"),
        (["explain", "sampler.disjoin"], "", "Did you mean 'sampler.disjoint'?"),
        (["explain", "no.such"], "", "no requirement 'no.such'"),
        (["init", "quantiser"], "", "Did you mean 'quantizer'?"),
        (["list", "nothing*"], "", "matches no requirement"),
        (["report", "k.toml"], "{", "k.toml"),
    ],
)
def test_a_wrong_call_is_exit_2_and_one_message(arguments, known, message, write, tmp_path, monkeypatch, capsys):
    write("t.py", WINDOW)
    write("k.toml", known)
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_list_explain_and_init_come_from_the_kind(capsys):
    for arguments, expected in (
        (["list", "window"], "window.rejects_bad_size      should  A size below 1 raises"),
        (["list", "--peers"], "peers:torchdata\n"),
        (["explain", "sampler.equal_steps"], "Harm: Ranks that take different numbers of steps"),
        (["explain", "sampler"], "- tail ('pad' | 'drop' | 'exact' | 'endless'; default 'pad')"),
        (["init", "window"], "@ac.window()"),
    ):
        assert main(arguments) == 0
        assert expected in capsys.readouterr().out


def test_diff_gives_the_largest_difference_and_the_smallest_input(write, cli):
    source = """
        @ac.window()
        class caps_values(audioref.ValueWindow):
            def append(self, x):
                super().append(min(x, 50))
    """
    run = cli("diff", write("t.py", WINDOW + textwrap.indent(textwrap.dedent(source), "    ")))
    assert run.code == 1
    assert "SAME  any_size (window)\n      largest difference: 0\n" in run.out
    assert "smallest input that differs: size=1, values=[51.0]: output[0] is 50, the reference's 51" in run.out
    assert "largest difference: 50, at " in run.out
    assert cli("diff", "reference:batch_sampler").code == 2


def test_diff_compares_two_of_the_users_subjects_also_on_recordings(write, cli, tmp_path):
    mel = "@ac.log_mel()\ndef {}(*settings):\n    return audioref.LogMel(*settings, floor={})\n"
    write("original.py", mel.format("original", 1e-7))
    write("ports.py", mel.format("right", 1e-7) + mel.format("wrong", 1e-3))
    soundfile.write(tmp_path / "pause.wav", [0.0] * 8000, 16000)
    run = cli("diff", "original.py", "ports.py", "--against", "original", "--audio", ".", "--profile", "quick")
    assert run.code == 1
    assert re.findall(r"(?m)^(\w+) +(\w+)", run.out) == [("SAME", "right"), ("DIFF", "wrong")]
    assert "recording='pause.wav'" in run.out
    samplers = cli("diff", "reference:sampler", "--against", "sharded_sampler_exact", "--subject", "*_pad")
    assert "sharded_sampler_exact's" in samplers.out


def test_importing_and_checking_leave_torch_out_of_the_calling_process():
    code = """if True:
        import sys, audioref, audioref_conformance, audioref_conformance.cli
        assert audioref_conformance.cli.main(["check", "reference:window", "--only", "window.empty"]) == 0
        assert not {"torch", "numpy", "hypothesis", "pytest"} & sys.modules.keys()
    """
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
