import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

UNRULY = """
    import subprocess, sys

    def leave_a_child():
        child = subprocess.Popen(["sleep", "200"], start_new_session=sys.platform == "linux")
        with open(os.path.join(os.path.dirname(__file__), "pids"), "a") as file:
            print(os.getpid(), os.getppid(), child.pid, file=file)

    @ac.window()
    def loops(size):
        leave_a_child()
        while True:
            pass

    @ac.window()
    def exits(size):
        leave_a_child()
        os._exit(0)

    @ac.window()
    def sound(size):
        return audioref.ValueWindow(size)
"""
ON_RANKS = """
    import torch, torch.distributed as dist

    @ac.accumulator()
    class broken(audioref.LossAccumulator):
        def all_reduce(self):
            if dist.get_rank() == 1:
                {}
            return self.as_dict()

    @ac.accumulator()
    def sound(size):
        return audioref.LossAccumulator(size)
"""


ELSEWHERE = """
    @ac.sampler()
    def s(size, world_size, rank, seed, shuffle):
        with open(os.path.join(os.path.dirname(__file__), "pids"), "a") as file:
            print(os.getpid(), os.getppid(), file=file)
        if os.environ["PYTHONHASHSEED"] != "{}":
            {}
        return audioref.ShardedSampler(range(size), world_size, rank, shuffle, seed)
"""


def survivors(tmp_path):
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    return [p.pid for p in psutil.process_iter(["status"]) if p.pid in pids and p.info["status"] != "zombie"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_hang_and_an_exit_are_findings_and_leave_no_process(write, cli, tmp_path):
    run = cli("check", write("t.py", UNRULY), "--timeout", "2", "--profile", "quick", "--json", "out.json")
    assert run.code == 1
    hang, crash = (run.results[name]["window.last_n"] for name in ("loops", "exits"))
    assert (hang["status"], crash["status"]) == ("fail", "fail")
    assert "hung: no answer in 4 s" in hang["message"]
    assert "t.py:" in hang["message"]
    assert "exited with code 0" in crash["message"]
    assert run.results["loops"]["window.empty"]["status"] == "skipped"
    assert {result["status"] for result in run.results["sound"].values()} == {"pass", "not_applicable"}
    assert survivors(tmp_path) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process_and_no_report(ending, write, tmp_path):
    target = write("t.py", UNRULY)
    command = [
        sys.executable,
        "-m",
        "audioref_conformance",
        "check",
        target,
        "--subject",
        "loops",
        "--html",
        "out.html",
    ]
    # A shell's background jobs inherit an ignored SIGINT.
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_until(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text())
        process.send_signal(ending)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
    wait_until(lambda: not survivors(tmp_path))
    assert {path.name for path in tmp_path.iterdir()} <= {"t.py", "pids", "__pycache__"}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("os.abort()", "killed by SIGABRT"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("raise KeyboardInterrupt", "raised KeyboardInterrupt"),
        ("return iter(int, 1)", "the epoch doesn't end"),
    ],
)
def test_trouble_on_some_input_is_reported_with_it_and_the_run_goes_on(action, message, write, verdicts):
    source = f"""
        @ac.sampler()
        def s(size, world_size, rank, seed, shuffle):
            if world_size > 2:
                {action}
            return audioref.ShardedSampler(range(size), world_size, rank, shuffle, seed)
    """
    report = verdicts(write("t.py", source), only=["sampler.covers", "sampler.seed_matters"])["s"]
    assert [result.status for result in report] == ["fail", "pass"]
    assert message in report["sampler.covers"].message
    assert "world_size=" in report["sampler.covers"].example


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("dist.all_reduce(torch.ones(1))", "hung: rank 1 of 2 stalled"),
        ("os._exit(7)", "rank 1 of 2 crashed: its process exited with code 7"),
        ("raise KeyError('lost')", "rank 1 of 2 raised KeyError: 'lost'"),
    ],
)
def test_a_fault_on_one_rank_is_named_and_the_pool_recovers(action, message, write, verdicts):
    reports = verdicts(write("t.py", ON_RANKS.format(action)), only=["accumulator.across_ranks"])
    (broken,), (sound,) = reports["broken"], reports["sound"]
    assert (broken.status, sound.status) == ("fail", "pass")
    assert message in broken.message


@pytest.mark.parametrize(
    ("hash_seed", "action", "message"),
    [
        ("1", "seed += 1", "but in another Python process"),
        ("0", "os._exit(7)", "a second interpreter crashed: its process exited with code 7"),
        ("0", "raise KeyError('lost')", "a second interpreter raised KeyError: 'lost'"),
    ],
)
def test_a_second_interpreter_has_another_hash_seed_and_ends_with_the_run(
    hash_seed, action, message, write, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
    target = write("t.py", ELSEWHERE.format(hash_seed, action))
    run = cli("check", target, "--only", "sampler.deterministic", "--json", "out.json")
    assert run.code == 1
    assert message in run.results["s"]["sampler.deterministic"]["message"]
    assert survivors(tmp_path) == []


def test_what_one_subject_leaves_in_its_module_reaches_no_other(write, verdicts):
    source = """
        CACHE = {}

        def window(owner, size):
            assert CACHE.setdefault("owner", owner) == owner
            return audioref.ValueWindow(size)

        @ac.window()
        def first(size):
            return window("first", size)

        @ac.window()
        def second(size):
            return window("second", size)
    """
    reports = verdicts(write("t.py", source), only=["window.empty", "window.same_values_on_ranks"])
    assert [result.status for report in reports.values() for result in report] == ["pass"] * 4


def test_a_rank_that_makes_progress_after_another_has_finished_is_not_hung(on_ranks):
    def outlast_the_grace(trial):
        for _ in range(12 * trial.rank):
            trial.restart_clock()
            time.sleep(0.5)
        return trial.rank

    assert on_ranks(outlast_the_grace, 2) == [0, 1]


@pytest.mark.parametrize(("processes_per_core", "status"), [(1, "fail"), (8, "pass")])
def test_a_wait_for_a_core_is_no_hang(processes_per_core, status, write, verdicts, monkeypatch):
    source = """
        import time

        @ac.window()
        def slow(size, delays=[2, 0]):
            time.sleep(delays.pop() if delays else 0)
            return audioref.ValueWindow(size)
    """
    monkeypatch.setattr(os, "getloadavg", lambda: (processes_per_core * os.cpu_count(), 0, 0))
    assert verdicts(write("t.py", source), only=["window.empty"], timeout=1)["slow"]["window.empty"].status == status
