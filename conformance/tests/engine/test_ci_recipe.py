"""What a user's own CI needs: known failures, the printed recipes, and pytest from any folder."""

import shlex
import subprocess
import sys

from audioref_conformance.cli import main

LAX = "@ac.window()\ndef any_size(size):\n    return audioref.ValueWindow(max(1, size))\n"
ENTRY = '\n[[known]]\nsubject = "{}"\nid = "{}"\nreason = "ours"\n'
ONLY = "--only", "window.re[js]*", "--strict"


def test_written_failures_are_known_and_the_files_own_entries_stay(write, cli, tmp_path):
    write("t.py", LAX)
    own = "# Ours.\nschema = 1\n" + ENTRY.format("gone", "window.reset")
    write("k.toml", own)
    assert cli("check", "t.py", *ONLY, "--write-known", "k.toml", "--json", "new/folder/out.json").code == 1
    assert (tmp_path / "new/folder/out.json").exists()
    written = (tmp_path / "k.toml").read_text()
    assert written.startswith(own + '\n[[known]]\nsubject = "any_size"\nid = "window.rejects_bad_size"\n')
    run = cli("check", "t.py", *ONLY, "--known", "k.toml", "--write-known", "k.toml", "--strict-known")
    assert (run.code, (tmp_path / "k.toml").read_text()) == (0, written)
    assert "k.toml, entry 1 (gone, window.reset) matches nothing" in run.err


def test_a_glob_excuses_failures_and_an_unexpected_pass_can_fail_the_run(write, cli):
    write("t.py", LAX)
    for extra, code, words in (("", 0, "1 known"), ("window.reset", 1, "XPASS"), ("window.rese?", 1, "unexpectedly")):
        write("k.toml", "schema = 1" + "".join(ENTRY.format("*", id_) for id_ in ("window.re*", extra) if id_))
        run = cli("check", "t.py", *ONLY, "--known", "k.toml", "--strict-known")
        assert run.code == code
        assert words in run.out + run.err


def test_tox_reads_the_printed_file_as_meant(write, tmp_path, monkeypatch, capsys):
    write("checks/it's {my} #1.py", LAX)
    write("train.py", "x = 1")
    monkeypatch.chdir(tmp_path)
    assert main(["init", "tox"]) == 0
    write("tox.ini", capsys.readouterr().out)
    command = [sys.executable, "-m", "tox", "config", "-e", "torch2.9", "-k", "deps", "commands"]
    config = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "torch==2.9.1" in config
    assert "torch==2.14.1" not in config
    check = shlex.split(config.partition("commands = ")[2].splitlines()[0])
    assert check == ["audioref", "check", "checks/it's {my} #1.py", "--json", "results/torch2.9.json"]


def test_tox_rehearses_the_given_command(write, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["--resume-with=--from {checkpoint}", "--", "python", "my train.py", "--out", "{out}"]
    assert main(["init", "tox", f"--rehearse={shlex.join(words)}"]) == 0
    write("tox.ini", capsys.readouterr().out)
    command = [sys.executable, "-m", "tox", "config", "-k", "deps", "commands"]
    config = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "torch==2.14.1" in config
    rehearse = shlex.split(config.partition("commands = ")[2].splitlines()[0])
    assert rehearse == ["audioref", "rehearse", "--json", "results/rehearse-torch2.14.json", *words]


def test_parametrize_finds_a_target_beside_the_test_file(write, tmp_path):
    write("tests/targets.py", LAX)
    write("tests/k.toml", "schema = 1" + ENTRY.format("*", "window.rej*"))
    decorator = '@ac.parametrize("targets.py", only="window.re[js]*", known="k.toml", strict=True)'
    write("tests/test_mine.py", f"{decorator}\ndef test_it(check):\n    check()\n")
    command = [sys.executable, "-m", "pytest", "-q", "tests"]
    assert "1 passed, 1 xfailed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
