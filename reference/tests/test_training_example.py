import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "train_vq_autoencoder.py"
STEPS = 60
# Part-way through an epoch, with two batches an epoch on each of two ranks and with four on one.
STOP = 25
FIRST_RUNS = f"""
import pathlib, runpy, sys, torch
example, folder, checkpoints = map(pathlib.Path, sys.argv[1:])
train = runpy.run_path(str(example))["train"]
torch.distributed.init_process_group("gloo")
for name, steps in [("unbroken.pt", {STEPS}), ("resumed.pt", {STOP})]:
    train(folder, checkpoints / name, steps, batch_size=2, workers=0, device=torch.device("cpu"))
torch.distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Twelve rising tones at mixed rates, so that every crop differs, and a recording too short for a crop."""
    folder = tmp_path_factory.mktemp("audio")
    for index, seconds in enumerate([0.1] + [1] * 12):
        rate = (16_000, 24_000, 44_100)[index % 3]
        time = np.arange(round(seconds * rate)) / rate
        tone = 0.3 * np.sin(2 * np.pi * (200 * (index + 1) + 300 * time) * time)
        soundfile.write(folder / f"{index}.{'wav' if index % 2 else 'flac'}", tone, rate)
    return folder


def torchrun(script, *arguments):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script, *arguments]
    with subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            output, _ = process.communicate(timeout=600)
        finally:
            process.terminate()  # torchrun ends its ranks on SIGTERM; a kill would leave them running
    assert process.returncode == 0
    return output


def assert_learns_and_resumes(output, checkpoints, world_size):
    """``output`` is that of the unbroken run, the stopped one and the resumed one, in turn."""
    steps, losses, held_out = zip(*re.findall(r"step (\d+)  loss (\S+)  validation (\S+)", output), strict=True)
    assert held_out[-1] == held_out[5]
    assert list(map(int, steps)) == [10, 20, 30, 40, 50, STEPS, 10, 20, STOP, 30, 40, 50, STEPS]
    assert float(losses[5]) < float(losses[0]) / 2
    unbroken, resumed = (torch.load(checkpoints / name, weights_only=True) for name in ("unbroken.pt", "resumed.pt"))
    torch.testing.assert_close(resumed["model"], unbroken["model"], rtol=0, atol=0)
    assert resumed["scheduler"] == unbroken["scheduler"]
    assert resumed["loader"] == unbroken["loader"]
    assert unbroken["loader"]["settings"]["num_replicas"] == world_size


@pytest.mark.filterwarnings("ignore:skipping")
def test_it_trains_on_real_recordings(shared_data, tmp_path, capsys):
    with torch.random.fork_rng(devices=[]):
        runpy.run_path(str(EXAMPLE))["main"]([str(shared_data / "audio"), str(tmp_path / "real.pt"), "--steps=20"])
    first, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < first


@pytest.mark.filterwarnings("ignore:skipping")
def test_on_one_process_the_loss_falls_and_a_resumed_run_ends_with_the_same_weights(folder, tmp_path, capsys):
    main = runpy.run_path(str(EXAMPLE))["main"]
    with torch.random.fork_rng(devices=[]):
        for name, steps, workers in [("unbroken.pt", STEPS, 0), ("resumed.pt", STOP, 0), ("resumed.pt", STEPS, 1)]:
            main([str(folder), str(tmp_path / name), f"--steps={steps}", "--batch-size=2", f"--workers={workers}"])
    assert_learns_and_resumes(capsys.readouterr().out, tmp_path, world_size=1)


def test_under_torchrun_the_loss_falls_and_a_resumed_run_ends_with_the_same_weights(folder, tmp_path):
    # Starting the ranks costs far more than training does, so the first two runs share them.
    first_runs = tmp_path / "first_runs.py"
    first_runs.write_text(FIRST_RUNS)
    output = torchrun(first_runs, EXAMPLE, folder, tmp_path)
    output += torchrun(EXAMPLE, folder, tmp_path / "resumed.pt", f"--steps={STEPS}", "--batch-size=2", "--workers=1")
    assert_learns_and_resumes(output, tmp_path, world_size=2)
