import json
import subprocess
import sys
from pathlib import Path

import pytest

import audioref_conformance as ac
from audioref_benchmarks import command
from audioref_conformance.cli import main

TARGET = """
import os, time
import torch
import audioref
import audioref_conformance as ac

def spend():
    end = time.process_time() + 0.005
    while time.process_time() < end:
        pass

class Busy(torch.utils.data.Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        spend()
        return torch.randn(4000)

@ac.dataset(sample_rate=16000)
def busy(paths):
    return Busy()

@ac.window()
def sound(size):
    return audioref.ValueWindow(size)

@ac.window()
def crashes(size):
    os.abort()

@ac.window()
def hangs(size):
    time.sleep(600)

@ac.loader()
def fed_our_data(dataset, rank, world_size, batch_size, num_workers):
    return torch.utils.data.DataLoader(dataset)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    (folder / "mine.py").write_text(TARGET)
    (folder / "pytest.ini").write_text("[pytest]\naddopts = --no-such-flag\n")
    flags = ["--step-ms=10", "--timeout=8", "--json=out/rows.json", "--html=rows.html"]
    call = [sys.executable, "-m", "audioref_conformance", "bench", "mine.py", *flags]
    done = subprocess.run(call, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    rows = json.loads((folder / "out/rows.json").read_text())["benchmarks"]
    return done.stdout, rows, (folder / "rows.html").read_text()


def test_a_crash_and_a_hang_are_named_and_the_other_rows_saved(run):
    output, rows, _ = run
    assert "crashed: its process was killed by SIGABRT" in output.partition("FAIL  crashes")[2]
    assert "hung" in output.partition("FAIL  hangs")[2]
    assert {row["extra_info"]["contender"] for row in rows} >= {"audioref", "sound", "busy"}
    for row in rows:
        assert row["stats"]["rounds"] == len(row["stats"]["data"])
        assert row["stats"]["min"] > 0


def test_a_loader_over_our_data_has_no_row(run):
    output, rows, _ = run
    assert "Left out: fed_our_data: a loader is given our dataset" in output
    assert not any("fed_our_data" in json.dumps(row) for row in rows)


def test_a_busy_dataset_is_told_its_workers_and_its_costly_function(run):
    """Both rest on CPU time, which the machine's speed and load don't change."""
    output, rows, page = run
    alone, *others = (row["extra_info"] for row in rows if row["extra_info"]["contender"] == "busy")
    assert alone["profile"][0]["function"] == "spend"
    assert all(4 <= row["workers_needed"] <= 6 for row in (alone, *others))
    assert output.splitlines()[-1] == alone["verdict"]
    assert alone["verdict"].startswith("On its own corpus, busy needs")
    assert alone["verdict"] in page


def test_the_template_of_every_kind_that_takes_our_inputs_can_be_timed(tmp_path):
    kinds = ["sampler", "window", "codebook_search", "quantizer", "log_mel", "clip_reader", "pad_collater"]
    kinds += ["crop_collater", "data_parallel", "audio_loss", "noise_mixer", "span_masker", "resampler"]
    for kind in kinds:
        (tmp_path / f"my_{kind}.py").write_text(getattr(ac, kind).template, encoding="utf-8")
    targets = [f"--target={tmp_path}/my_{kind}.py" for kind in kinds]
    flags = ["--benchmark-disable", "--device=cpu", "-rp", "-k", "_subject and not beside_subjects"]
    call = [sys.executable, "-m", "pytest", Path(command.__file__).with_name("suite"), *targets, *flags]
    done = subprocess.run(call, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert len({line.partition("[")[0] for line in done.stdout.splitlines() if line.startswith("PASSED")}) == len(kinds)


def test_pytest_makes_the_folder_of_its_json(tmp_path):
    saved = tmp_path / "results" / "bench.json"
    benchmark = f"{Path(command.__file__).with_name('suite')}/test_windows.py::test_torchmetrics"
    call = [sys.executable, "-m", "pytest", benchmark, f"--benchmark-json={saved}"]
    done = subprocess.run(call, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(json.loads(saved.read_text())["benchmarks"]) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--audio", "."], "there are no recordings in ."),
        (["--step-ms", "0"], "--step-ms must be a positive number"),
        (["--device", "tpu"], "unknown device 'tpu'"),
        (["--device", "simulated", "--json", "a.json"], "never timed"),
        (["absent.py"], "target absent.py does not exist"),
    ],
)
def test_a_wrong_call_is_refused_in_one_line(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["bench", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    assert main(["bench"]) == 2
    assert capsys.readouterr().err.endswith("pip install 'audioref[bench]'\n")
