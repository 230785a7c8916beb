import subprocess
import sys
import threading

import psutil
import pytest

import audioref
import audioref_conformance as ac


def test_check_takes_a_closure_and_leaves_no_process():
    extra = 1

    @ac.window()
    def too_wide(size):
        return audioref.ValueWindow(size + extra)

    before = set(psutil.Process().children(recursive=True))
    report = ac.check(too_wide, only=["window.last_n", "window.empty"], profile="quick")
    assert set(psutil.Process().children(recursive=True)) <= before
    assert not report
    assert [result.id for result in report.failures] == ["window.last_n"]
    assert report["window.last_n"].rerun == "ac.check(too_wide, only='window.last_n', seed=0, profile='quick')"
    assert too_wide(2).window_size == 3


def test_what_is_no_subject_or_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(ac.UsageError, match="is not a subject: decorate it"):
        ac.check(len)
    with pytest.raises(ac.UsageError, match="can't be sent"):
        ac.check(ac.window(lambda size: lock))
    with pytest.raises(ac.UsageError, match="no subjects"):
        ac.parametrize([])


@pytest.mark.parametrize("import_mode", ["prepend", "importlib"])
def test_parametrize_makes_an_item_of_each_requirement(import_mode, write, tmp_path):
    source = """
        class Meter:
            def __init__(self, size):
                self.values = []
            def append(self, x):
                self.values.append(float(x))
            def average(self):
                return sum(self.values) / len(self.values)

        @ac.window()
        def never_evicts(size):
            return Meter(size)

        @ac.parametrize([never_evicts], profile="quick")
        def test_conformance(check):
            check()

        @ac.parametrize(never_evicts, only="window.rejects_bad_size", strict=True)
        def test_that_forgets_the_call(item):
            pass
    """
    write("tests/test_mine.py", source)
    command = [sys.executable, "-m", "pytest", "-q", f"--import-mode={import_mode}"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert "3 failed, 5 passed, 3 skipped, 1 xfailed" in output
    assert "test_conformance[never_evicts-window.last_n]" in output
    assert "rerun: audioref check " in output
