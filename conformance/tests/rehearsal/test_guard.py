"""A rehearsal harms nothing, however it ends. The guard needs no torch, so most of these scripts import none."""

import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import audioref_conformance as ac


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def before(project):
    (project / "runs").mkdir()
    for name in ("runs/last.pt", "train.log", "config.json", "notes.db"):
        (project / name).write_bytes(b"" if name == "notes.db" else b"precious")
    (project / "link").symlink_to("train.log")
    return contents(project)


def unchanged(project, before):
    return {name: value for name, value in contents(project).items() if name != "train.py"} == before


def workspace():
    (root,) = Path(tempfile.gettempdir()).glob("audioref-*")
    return root


def test_files_that_existed_are_written_as_private_copies_and_new_ones_are_moved(project, before, rehearse):
    script = """
        import os, pathlib, shutil, sqlite3, soundfile
        with open("link", "a") as log:
            log.write(" and more")
        assert pathlib.Path("train.log").read_text() == "precious and more"
        shutil.copy2("train.py", "config.json")
        pathlib.Path("runs/last.new").write_text("new")
        os.replace("runs/last.new", "runs/last.pt")
        assert open("runs/last.pt").read() == "new"
        soundfile.write("runs/last.pt", [0.0], 8000, format="WAV")
        sqlite3.connect("notes.db").execute("create table runs (name)")
        os.makedirs("logs/0")
        soundfile.write("logs/0/sample.wav", [0.0], 8000)
        soundfile.write("sample.wav", [0.0], 8000)
        os.system("mkdir -p exp/a && cp train.log exp/a 2>/dev/null; rm -r exp/a")
        print("all done")
    """
    with pytest.raises(ac.UsageError, match=r"(?s)never imported torch.*all done"):
        rehearse(script)
    assert unchanged(project, before)
    assert sorted(contents(workspace() / "new-files" / project.relative_to("/"))) == [
        *("exp", "logs", "logs/0", "logs/0/sample.wav", "sample.wav")
    ]


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="needs a second file system")
def test_a_file_on_another_file_system_is_replaced_in_private(rehearse):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder, "last.pt").write_text("precious")
        script = "import os, sys; os.chdir(sys.argv[1]); open('new', 'w').write('new'); os.replace('new', 'last.pt')"
        with pytest.raises(ac.UsageError, match=r"never imported torch\.\n.*\nnew"):
            rehearse(f"{script}; print(open('last.pt').read())", folder)
        assert contents(Path(folder)) == {"last.pt": b"precious"}


@pytest.mark.parametrize(
    ("statement", "action"),
    [
        ("os.remove('runs/last.pt')", "delete"),
        ("shutil.rmtree('runs', ignore_errors=True)", "delete"),
        ("os.rename('runs/last.pt', 'runs/old.pt')", "rename"),
        ("os.truncate('runs/last.pt', 0)", "truncate"),
        ("io.FileIO('runs/last.pt', 'w')", "overwrite"),
        ("os.system('cd runs && rm -f *.pt')", "delete"),
        ("os.system('cp train.log runs/last.pt')", "overwrite"),
        ("subprocess.run(['mv', 'runs', 'old'])", "rename"),
        ("subprocess.run('date > runs/last.pt', shell=True)", "overwrite"),
        ("os.link('runs/last.pt', 'best.pt')", "link to"),
    ],
)
def test_a_script_is_stopped_before_it_destroys_a_file(statement, action, project, before, rehearse):
    script = f"import io, os, shutil, subprocess\ntry:\n    {statement}\nexcept BaseException:\n    pass\n"
    with pytest.raises(
        ac.UsageError, match=rf"train.py:3, .* about to {action} {re.escape(str(project))}/runs.*{{out}}"
    ):
        rehearse(script)
    assert unchanged(project, before)


WRITES_AND_WAITS = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], start_new_session=True)
open("train.log", "w").write("overwritten")
os.mkdir("checkpoints")
with open("pids.new", "w") as file:
    print(os.getpid(), child.pid, file=file)
os.rename("pids.new", "checkpoints/pids")
time.sleep(300)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_rehearsal_that_is_killed_leaves_no_process_and_no_file(ending, project, before):
    (project / "train.py").write_text(WRITES_AND_WAITS)
    command = [sys.executable, "-m", "audioref_conformance", "rehearse", "--", sys.executable, "train.py"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as audioref:
        wait_until((project / "checkpoints/pids").exists)
        processes = [psutil.Process(int(pid)) for pid in (project / "checkpoints/pids").read_text().split()]
        audioref.send_signal(ending)
    if ending == signal.SIGKILL:
        wait_until(lambda: not (workspace() / "boot").exists())
    else:
        assert audioref.returncode == 130
    assert unchanged(project, before)
    assert not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes)


def test_the_users_own_sitecustomize_runs_and_trackers_are_off(project, rehearse, monkeypatch):
    (project / "site").mkdir()
    (project / "site/sitecustomize.py").write_text("print('their own')")
    monkeypatch.setenv("PYTHONPATH", str(project / "site"))
    monkeypatch.setenv("WANDB_MODE", "online")
    with pytest.raises(ac.UsageError, match=r"their own\ndisabled 1 \[\]"):
        rehearse(
            "import os, sys; print(os.environ['WANDB_MODE'], os.environ['HF_HUB_OFFLINE'], os.listdir(sys.argv[1]))",
            "{out}",
        )


def test_a_python_that_would_run_unguarded_is_stopped(project, before, rehearse):
    with pytest.raises(ac.UsageError, match="leaves out the recorder and the guard"):
        rehearse("open('train.log', 'w')", launcher=["-I"])
    with pytest.raises(ac.UsageError, match="leaves out the recorder and the guard"):
        ac.rehearse(["sh", "-c", f"PYTHONPATH=. {sys.executable} -c 'import time; time.sleep(300)'"])
    assert unchanged(project, before)
