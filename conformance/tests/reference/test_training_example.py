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

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "train_vq_autoencoder.py"
STEPS = 60
# Part-way through an epoch, with three batches an epoch on each of two ranks and with six on one.
STOP = 25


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


@pytest.fixture
def one_process(capsys):
    main = runpy.run_path(str(EXAMPLE))["main"]

    def run(arguments):
        with torch.random.fork_rng(devices=[]):
            main(arguments)
        return capsys.readouterr().out

    return run


@pytest.fixture
def two_ranks():
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", str(EXAMPLE)]

    def run(arguments):
        with subprocess.Popen(torchrun + arguments, env=environment, stdout=subprocess.PIPE, text=True) as process:
            try:
                output, _ = process.communicate(timeout=600)
            finally:
                process.terminate()  # torchrun ends its ranks on SIGTERM; a kill would leave them running
        assert process.returncode == 0
        return output

    return run


@pytest.mark.parametrize(("launcher", "world_size"), [("one_process", 1), ("two_ranks", 2)])
def test_the_loss_falls_and_a_resumed_run_ends_with_the_same_weights(request, launcher, world_size, folder, tmp_path):
    def train(name, steps, workers=0):
        arguments = [folder, tmp_path / name, "--steps", steps, "--batch-size", 2, "--workers", workers]
        output = request.getfixturevalue(launcher)(list(map(str, arguments)))
        losses = {int(step): float(loss) for step, loss in re.findall(r"step (\d+)  loss (\S+)", output)}
        return losses, torch.load(tmp_path / name, weights_only=True)

    losses, unbroken = train("unbroken.pt", STEPS)
    assert losses[STEPS] < losses[10] / 2
    assert unbroken["loader"]["settings"]["num_replicas"] == world_size

    _, stopped = train("resumed.pt", STOP)
    assert stopped["loader"]["consumed"] == 1
    later_losses, resumed = train("resumed.pt", STEPS, workers=1)
    assert min(later_losses) > STOP
    torch.testing.assert_close(resumed["model"], unbroken["model"], rtol=0, atol=0)
    assert resumed["loader"] == unbroken["loader"]
