"""Sound scripts raise no alarm, under each launcher."""

import re
import socket
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

import audioref_conformance as ac

SCRIPTS = Path(__file__).with_name("scripts")
EXAMPLE = Path(__file__).parents[3] / "docs/examples/train_vq_autoencoder.py"
RESUMING = ["run.resumes_weights", "run.resumes_optimizers", "run.resumes_schedule"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def torchrun():
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-port", free_port()]


def failures(report):
    return {result.id: result.message for result in report if result.status in ("fail", "error")}


def assert_passed(report, *ids):
    assert {id_: report[id_].message for id_ in ids if report[id_].status != "pass"} == {}


def test_a_script_that_does_odd_things_fails_no_must_and_probes_leave_its_weights_alone():
    command = [*torchrun(), SCRIPTS / "odd.py", "{out}"]
    report = ac.rehearse(command, resume_with=["{checkpoint}"], batches=6)
    assert failures(report) == {}
    assert_passed(report, "run.ranks_agree", "run.gradients_cleared", "run.modes", "run.disjoint", "run.reshuffles")
    assert_passed(report, *RESUMING, "run.rows_independent", "run.survives_silence")

    assert ac.rehearse(command, batches=6, steps=5, only="run.finite")
    logs = Path(tempfile.gettempdir()).glob("audioref-*/first.log")
    one, other = (re.findall(r"weights .*", log.read_text())[:5] for log in logs)
    assert len(one) == 5
    assert one == other


def test_lightning_with_mixed_precision():
    pytest.importorskip("lightning")
    report = ac.rehearse([sys.executable, SCRIPTS / "with_lightning.py", "{out}"], resume_with=["{checkpoint}"])
    assert failures(report) == {}
    assert_passed(report, *RESUMING, "run.clips_unscaled", "run.modes", "run.schedules_advance", "run.covers")


def test_accelerate_with_a_mean_for_each_accumulated_batch():
    pytest.importorskip("accelerate")
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    command = [*launcher, "--main_process_port", free_port(), SCRIPTS / "with_accelerate.py", "{out}"]
    report = ac.rehearse(command, resume_with=["{checkpoint}"])
    assert set(failures(report)) - {"run.resumes_data"} == {"run.items_weigh_alike"}
    assert "for each of the accumulated batches by itself" in report["run.items_weigh_alike"].message
    assert_passed(report, *RESUMING, "run.ranks_agree", "run.disjoint", "run.covers", "run.reshuffles")


def test_data_parallel_in_a_script_that_minds_short_passes_and_keeps_its_checkpoint_in_the_project(project, rehearse):
    script = """
        import os, torch
        from torch.utils.data import DataLoader
        model = torch.nn.DataParallel(torch.nn.Linear(8, 1).cuda())
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        loader = DataLoader(torch.randn(40, 8, generator=torch.Generator().manual_seed(0)), 4, shuffle=True)
        if os.path.exists("last.pt"):
            model.load_state_dict(torch.load("last.pt"))
        while True:
            for number, x in enumerate(loader):
                optimizer.zero_grad()
                model(x.cuda()).square().mean().backward()
                optimizer.step()
                number % (len(loader) // 10)
            torch.save(model.state_dict(), "last.pt")
    """
    report = rehearse(script)
    assert failures(report) == {}
    assert_passed(report, *RESUMING, "run.finishes", "run.reshuffles")
    assert "they were left whole" in " ".join(report.seen.sentences)
    assert [path.name for path in project.iterdir()] == ["train.py"]


def test_the_training_example_passes_strictly(project):
    (project / "audio").mkdir()
    for number in range(24):
        soundfile.write(f"audio/{number}.wav", np.random.default_rng(number).uniform(-0.5, 0.5, 24_000), 24_000)
    report = ac.rehearse([*torchrun(), EXAMPLE, "audio", "{out}/last.pt", "--cuda", "--batch-size", "2"])
    assert failures(report) == {}
    assert_passed(report, *RESUMING, "run.resumes_data", "run.ranks_agree", "run.buffers_agree", "run.reshuffles")
    assert_passed(report, "run.covers", "run.disjoint", "run.equal_steps")


def test_what_only_nccl_does_is_simulated_and_what_is_not_is_no_failure():
    (result,) = ac.rehearse([sys.executable, SCRIPTS / "nccl_only.py", "{out}"], only="run.finishes")
    assert result.status == "skipped"
    assert re.search(r"(?s)needs a real GPU after update 1.*CUDA graphs.*nccl_only.py:\d+", result.message)
