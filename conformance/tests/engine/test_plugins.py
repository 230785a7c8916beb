"""Kinds and requirements from outside: in an installed package, and in a target."""

import re
import textwrap
from pathlib import Path

import pytest

import audioref
import audioref_conformance as ac

GUIDE = (Path(__file__).parents[3] / "docs" / "extending.md").read_text(encoding="utf-8")
GAIN, ADDED = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)[:2]
SUBJECTS = """
@gain()
def sound(wave, db):
    return wave * 10 ** (db / 20)

@gain()
def by_power(wave, db):
    return wave * 10 ** (db / 10)
"""
KNOWN = 'schema = 1\n[[known]]\nsubject = "by_power"\nid = "gain.level"\nreason = "why"\n'


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a package as pip does, where the command line's processes find it."""
    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")

    def install_package(name, source, entry_point):
        metadata = site / f"{name}-1.0.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[audioref.kinds]\n{entry_point}\n")
        (site / f"{name}.py").write_text(source, encoding="utf-8")

    return install_package


def test_the_guides_kind_works_beside_broken_plugins(install, write, cli, tmp_path):
    assert len(GAIN.splitlines()) < 60
    install("gain_kind", GAIN, "gain = gain_kind:gain")
    install("broken", "import no_such_module", "broken = broken:kind")
    install("thief", GAIN.replace('name="gain"', 'name="window"'), "window = thief:gain")
    write("t.py", "gain = ac.gain\n" + SUBJECTS)
    write("k.toml", KNOWN)
    targets = "t.py", "reference:gain", "reference:window"
    run = cli("check", *targets, "--profile", "quick", "--known", "k.toml", "--json", "out.json", "--html", "out.html")
    assert run.code == 0
    assert "the plug-in broken (broken:kind) failed to import: ModuleNotFoundError" in run.err
    assert "the plug-in window (thief:gain) is left out: the name 'window' is taken" in run.err
    assert run.results["value_window"]["window.last_n"]["status"] == "pass"
    assert [run.results[name]["gain.level"]["status"] for name in ("sound", "plain_gain")] == ["pass", "pass"]
    wrong = run.results["by_power"]["gain.level"]
    assert (wrong["status"], wrong["hint"]) == ("known", "passes with scale='power'")
    assert [series["label"] for series in wrong["chart"]["series"]] == ["expected", "got"]
    assert "gain.level" in (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "gain.level  must    The wave is scaled" in cli("list", "gain").out
    assert "Multiplies by the decibels." in cli("explain", "gain.level").out
    assert "@ac.gain()\ndef my_gain(wave, db):" in cli("init", "gain").out


def test_a_target_may_define_a_kind_that_uses_ranks(write, cli):
    on_ranks = '''
        @gain.must()
        def same_on_ranks(trial):
            """Ranks agree.

            They drift.
            """
            ac.expect(len(set(trial.on_ranks(lambda t: float(t.call(torch.ones(1), 6)), 2))) == 1, "they differ")

        @gain()
        def by_rank(wave, db):
            return wave * 10 ** (db / 20) + (torch.distributed.is_initialized() and torch.distributed.get_rank())
    '''
    write("t.py", GAIN + SUBJECTS + textwrap.dedent(on_ranks))
    run = cli("check", "t.py", "--only", "gain.same_on_ranks", "--json", "out.json")
    assert [run.results[name]["gain.same_on_ranks"]["status"] for name in ("sound", "by_rank")] == ["pass", "fail"]
    assert "Harm: They drift." in cli("explain", "gain.same_on_ranks", "--target", "t.py").out


def test_a_target_may_add_a_requirement_to_one_of_ours(write, verdicts):
    subject = "@ac.sampler(sharded=False)\ndef s(size, *_):\n    return __import__('torch').arange(size)\n"
    result = verdicts(write("t.py", ADDED + subject), only=["sampler.yields_python_ints"])["s"].results[0]
    assert (result.status, result.message) == ("fail", "it yields Tensor")


def test_a_target_may_not_take_a_name(write, verdicts):
    with pytest.raises(ac.UsageError, match="defines a kind 'window', but that name is taken"):
        verdicts(write("t.py", GAIN.replace('name="gain"', 'name="window"')))
    with pytest.raises(ac.UsageError, match=r"the requirement id sampler\.covers is taken"):
        verdicts(write("u.py", ADDED.replace("yields_python_ints", "covers")))


def test_check_sends_local_kinds_and_requirements_along(monkeypatch):
    monkeypatch.setattr(ac.window, "requirements", dict(ac.window.requirements))
    double = ac.Kind(name="double", summary="Doubles.", arguments=("x",), returns="a number")

    def gives_four(trial):
        """Two gives four.

        Else all is lost.
        """
        ac.expect(trial.call(2) == 4, "not four")

    double.must()(gives_four)
    ac.window.must()(gives_four)
    assert ac.check(double(lambda x: 2 * x))
    assert ac.check(ac.window(audioref.ValueWindow), only="window.gives_four").failures[0].message == "not four"
