"""Whose fault a finding is, and that one cause is one finding."""

import time

import numpy as np
import pytest
import soundfile as sf

from audioref_conformance.engine.results import Run
from audioref_conformance.report import terminal

SAMPLER = """
    @ac.sampler()
    class s(audioref.ShardedSampler):
        def __init__(self, size, world_size, rank, seed, shuffle):
            super().__init__(range(size), world_size, rank, shuffle, seed, {tail!r})
            self.few, self.many = size < world_size, world_size > 2

        def __iter__(self):
            {action}
            return super().__iter__()
"""
OUTSIDE = '''
    import numpy as np
    kind = ac.Kind(name="maker", summary="Makes.", arguments=(), returns="a thing")

    class Thing:
        def use(self):
            return {}["lost"]

    def helper():
        return 1 / 0

    @kind()
    def s():
        return Thing()

    @kind.must()
    def rule(trial):
        """A rule.

        A harm.
        """
        thing = trial.call()
        %s
'''


def sampler(action, tail="pad"):
    return SAMPLER.format(action=action, tail=tail)


def printed(report, capsys):
    terminal.print_run(Run({}, [report]), verbose=False)
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("statement", "status", "message"),
    [
        ("thing.use()", "fail", "raised KeyError: 'lost'"),
        ("assert thing is None, 'it is something'", "fail", "it is something"),
        ("helper()", "error", "the fault lies with the requirement's code (rule in t), which raised ZeroDivisionError"),
        ("trial.enter(print); helper()", "error", "the fault lies with the requirement's code"),
        ("trial.enter({}.pop, 'lost')", "fail", "raised KeyError: 'lost'"),
        ("np.stack([])", "error", "the fault lies with the requirement's code"),
    ],
)
def test_blame_follows_the_call_boundary_within_one_file(statement, status, message, write, verdicts):
    (result,) = verdicts(write("t.py", OUTSIDE % statement))["s"]
    assert result.status == status
    assert message in result.message


@pytest.mark.parametrize(
    ("bug", "raised"),
    [("{}.get('lost').real", "AttributeError"), ("{}['lost']", "KeyError"), ("F.pad(x, (1,))", "RuntimeError")],
)
def test_a_bug_in_a_bundled_requirement_is_an_error(bug, raised, write, verdicts):
    source = f"""
        from audioref_conformance.kinds.codes.codebook_search import requirements
        broken = compile("def _distances(x, codebook): return {bug}", requirements.__file__, "exec")
        exec(broken, vars(requirements))
        s = ac.codebook_search()(lambda x, codebook: audioref.nearest_code(x, codebook))
    """
    ((result,),) = verdicts(write("t.py", source), only=["codebook_search.nearest"]).values()
    assert result.status == "error"
    assert result.message.startswith("a bug in audioref")
    assert raised in result.message


@pytest.mark.parametrize("folder", ["exp/hypothesis", "importlib"])
def test_a_folders_name_moves_no_blame(folder, write, verdicts):
    source = "@ac.sampler()\ndef s(size, world_size, *_):\n    return range(size // (2 - world_size))\n"
    (result,) = verdicts(write(f"{folder}/t.py", source), only=["sampler.equal_steps"])["s"]
    assert result.status == "fail"


def test_malformed_output_after_a_good_first_call_is_a_failure(write, verdicts):
    source = """
        @ac.stack_collater()
        def collater(items):
            return audioref.collate_skip_none(items) if all(items) else "oops"

        @ac.sampler()
        def sampler(size, world_size, *_):
            return range(size) if world_size == 1 else None
    """
    for report in verdicts(write("t.py", source), only=["stack_collater.*", "sampler.covers"]).values():
        assert report.failures
        assert "error" not in {result.status for result in report}


def test_the_drivers_validate_every_output_and_not_only_the_first(write, verdicts):
    source = """
        @ac.window()
        def no_window(size):
            return audioref.ValueWindow(size) if size == 3 else None

        @ac.accumulator()
        def no_report(size):
            accumulator = audioref.LossAccumulator(size)
            if size != 3:
                accumulator.as_dict = list
            return accumulator

        @ac.quantizer(layout="BDT", update="ema", commitment=0.25)
        def no_projection(dim, size, *_):
            module = audioref.VectorQuantizer(dim, size, init_mode="normal", max_age=None)
            hooks = {"codebook": lambda: module.embedding.weight, "project_in": lambda x: x if dim == 8 else 0}
            return {"module": module, **hooks}
    """
    only = ["window.last_n", "window.reset", "accumulator.mean", "quantizer.nearest", "quantizer.output_is_code"]
    for report in verdicts(write("t.py", source), only, hints=False, shrink=False).values():
        assert {result.status for result in report} == {"fail"}
        (cause,) = {result.cause for result in report}
        assert cause.startswith("malformed output")


def test_one_exception_is_one_finding_and_hides_no_other_bug(write, verdicts, capsys):
    report = verdicts(write("t.py", sampler("assert not self.many", tail="exact")))["s"]
    crashes = [result for result in report.failures if "AssertionError" in result.message]
    assert len(crashes) > 4
    assert len({result.cause for result in crashes}) == 1
    assert (report["sampler.equal_steps"].cause, report["sampler.equal_steps"].status) == ("", "fail")
    text = printed(report, capsys)
    assert (text.count("raised AssertionError"), text.count("also blocks: ")) == (1, 1)


@pytest.mark.parametrize("action", ["while self.few: pass", "assert not self.few"])
def test_an_edge_is_a_finding_of_its_own_and_the_rest_is_checked(action, write, verdicts):
    report = verdicts(write("t.py", sampler(action)), timeout=4)["s"]
    assert [result.id for result in report.failures] == ["sampler.fewer_items_than_ranks"]
    assert "skipped" not in {result.status for result in report}
    assert report["sampler.covers"].status == "pass"


def test_a_hang_is_waited_out_once(write, verdicts, capsys):
    only = ["sampler.in_range", "sampler.disjoint", "sampler.covers", "sampler.equal_steps", "sampler.seed_matters"]
    report = verdicts(write("t.py", sampler("while self.many and not self.few: pass")), only, timeout=6)["s"]
    hanging = [result.status for result in report if result.id != "sampler.seed_matters"]
    assert (hanging, report["sampler.seed_matters"].status) == (["fail", "skipped", "skipped", "skipped"], "pass")
    assert {result.cause for result in report} == {"a hang in __iter__ (t.py)", ""}
    assert printed(report, capsys).count("hung") == 1


@pytest.mark.parametrize("only", ["sampler.*", "sampler.in_range"])
def test_a_known_failure_cannot_excuse_a_subject_that_was_never_checked(only, write, cli):
    write("t.py", "@ac.sampler()\ndef s(*_):\n    os._exit(3)")
    write("k.toml", 'schema = 1\n[[known]]\nsubject = "s"\nid = "sampler.in_range"\nreason = "why"')
    assert cli("check", "t.py", "--known", "k.toml", "--only", only).code == 1


def test_a_check_that_left_out_its_claim_is_no_pass(verdicts):
    assert verdicts("reference:loader", ["loader.spawns"], ["mel_loader"])["mel_loader"].results[0].status == "skipped"


def test_a_target_may_flip_global_switches(write, verdicts):
    source = """
        import numpy, torch, warnings
        os.setpgrp()
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        numpy.seterr(all="raise")
        warnings.simplefilter("error")

        @ac.quantizer(layout="BDT", update="gradient", commitment=0.25)
        def q(dim, size, data_init, revival):
            module = audioref.VectorQuantizer(dim, size, update="gradient", init_mode="normal", max_age=None)
            torch.set_grad_enabled(False)
            return {"module": module, "codebook": lambda: module.embedding.weight}
    """
    report = verdicts(write("t.py", source), only=["quantizer.shape", "quantizer.*_gradient"])["q"]
    assert [result.id for result in report if result.status != "pass"] == ["quantizer.mask_gradient"]


def test_an_unreadable_recording_is_one_finding(verdicts, tmp_path):
    for name, channels in {"mono.wav": 1, "array.wav": 8}.items():
        sf.write(tmp_path / name, np.random.default_rng(0).uniform(-0.5, 0.5, (16000, channels)), 16000)
    only = [f"clip_reader.{name}" for name in ("reads_recordings", "finite_on_silence", "matches_full_decode")]
    (failure,) = verdicts("faults:clip_reader", only, ["RefusesManyChannels"], audio=tmp_path)[
        "RefusesManyChannels"
    ].failures
    assert failure.id == "clip_reader.reads_recordings"
    assert failure.message.startswith("array.wav at ")


def test_a_log_shows_signs_of_life(monkeypatch, capsys):
    assert terminal.SIGN_OF_LIFE_SECONDS < 30
    monkeypatch.setattr(terminal, "SIGN_OF_LIFE_SECONDS", 0.01)
    deadline, log = time.monotonic() + 30, ""
    with terminal.LiveProgress():
        while "still running: importing the targets" not in log:
            assert time.monotonic() < deadline
            time.sleep(0.01)
            log += capsys.readouterr().err
