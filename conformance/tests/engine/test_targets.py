import sys

import pytest
import torch

import audioref_conformance as ac
from audioref_conformance.engine.known import KnownFailure, check_ids
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.targets import load_subjects
from audioref_conformance.peers import find_target

WINDOW = "@ac.window()\ndef mine(size):\n    return make(size)\n"
ARGUMENTS = "size, world_size, rank, seed, shuffle"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "has no subjects"),
        ("import no_such_module", r"failed to import: ModuleNotFoundError: .*no_such_module'\n  at .*t\.py:3: import"),
        ("def f(:", r"failed to import: SyntaxError: .*t\.py, line 3"),
        ("raise SystemExit(0)", "failed to import: SystemExit"),
        ("os._exit(3)", "failed to import: it crashed: its process exited with code 3"),
        ("ac.sampler(tial='pad')", "no trait 'tial'. Did you mean 'tail'"),
        ("ac.sampler(tail='wrap')", "trait tail must be 'pad' | .* got 'wrap'"),
        ("ac.sampler(batch_size=0)", r"must be int \(at least 1\), got 0"),
        ("ac.accumulator(bounded=1)", "must be bool, got 1"),
        ("ac.sampler('pad')", "takes its traits by keyword"),
        ("ac.check(ac.window(audioref.ValueWindow))", "put it under `if __name__"),
        ("ac.samplr()", "has no attribute 'samplr'"),
    ],
)
def test_a_bad_target_is_named_without_our_frames(source, message, write, verdicts):
    with pytest.raises(ac.UsageError, match=message) as caught:
        verdicts(write("t.py", source))
    assert "audioref_conformance/" not in str(caught.value)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("def s(size): return []", f"wrong signature: s(size). A sampler adapter takes ({ARGUMENTS})"),
        (f"def s({ARGUMENTS}): return None", "returned NoneType, which is no iterable"),
        (f"def s({ARGUMENTS}): return 'abc'", "returned str, which is no iterable"),
        (f"def s({ARGUMENTS}): return [[0, 1]]", "for lists of indices use ac.batch_sampler"),
        (f"def s({ARGUMENTS}): return MySampler()", "NameError: name 'MySampler' is not defined\n  at "),
    ],
)
def test_a_wrong_adapter_is_an_error_and_not_a_failure(definition, message, write, verdicts):
    report = verdicts(write("t.py", f"@ac.sampler\n{definition}"), only=["sampler.covers"])["s"]
    assert report["sampler.covers"].status == "error"
    assert message in report["sampler.covers"].message
    assert not report


@pytest.mark.parametrize(
    ("name", "imports"),
    [
        ("plain/t.py", "from near import make"),
        ("plain/random.py", "from near import make"),
        ("plain/a.b-c.py", "from near import make"),
        ("package/t.py", "from .near import make"),
        ("package/t.py", "from package.near import make"),
        ("package/t.py", "from near import make"),
    ],
)
def test_a_target_imports_its_neighbours_from_any_directory(name, imports, write, verdicts):
    for neighbour in ("plain/near.py", "package/near.py", "package/__init__.py"):
        write(neighbour, "make = audioref.ValueWindow")
    assert verdicts(write(name, f"{imports}\n{WINDOW}"), only=["window.empty"])["mine"]


def test_a_module_is_found_from_the_working_directory(write, cli):
    write("project/checks.py", f"make = audioref.ValueWindow\n{WINDOW}")
    assert cli("check", "project.checks", "--only", "window.empty").code == 0


def test_globs_and_modules_that_match_nothing_are_refused(verdicts):
    with pytest.raises(ac.UsageError, match=r"--only 'window' matches no requirement.*Did you mean 'window\.\*'"):
        verdicts("reference:window", only=["window.*", "window"])
    with pytest.raises(ac.UsageError, match="--subject 'other' matches no subject"):
        verdicts("reference:window", subjects=["other"])
    with pytest.raises(ac.UsageError, match=r"target no_such\.module does not exist"):
        verdicts("no_such.module")


def test_a_misspelt_id_in_the_known_file_is_refused():
    ids = {"window": ["window.empty"]}
    check_ids([KnownFailure("s", "sampler.covers", "why", "k.toml")], ids)
    for misspelt in ("window.emty", "windows.empty"):
        with pytest.raises(ac.UsageError, match=r"k\.toml: there is no requirement .* Did you mean 'window\.empty'"):
            check_ids([KnownFailure("s", misspelt, "why", "k.toml")], ids)


def test_a_peer_that_is_not_installed_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.delitem(sys.modules, "audioref_conformance.peers.faiss", raising=False)
    with pytest.raises(ac.UsageError, match=r"peers:faiss needs faiss.*pip install faiss-cpu"):
        load_subjects(find_target("peers:faiss"))


def test_a_device_that_is_not_there_is_refused_in_one_line(session):
    absent = f"cuda:{torch.cuda.device_count()}" if torch.cuda.is_available() else "cuda"
    for device, message in ((absent, "^device cuda.* can't be used: [^\n]*$"), ("tpu", "unknown device 'tpu'")):
        with pytest.raises(ac.UsageError, match=message):
            session.environment(Options(device=device))
