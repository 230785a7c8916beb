"""Loops that are written unlike the bundled script: sound ones fail no must, and slips are named."""

import sys
from pathlib import Path

import audioref_conformance as ac

SCRIPTS = Path(__file__).with_name("scripts")


def failures(report):
    return {result.id: (result.level, result.message) for result in report if result.status in ("fail", "error")}


def assert_found(report, expected):
    found = failures(report)
    assert {id_: level for id_, (level, _) in found.items()} == {id_: level for id_, (level, _) in expected.items()}
    for id_, (_, words) in expected.items():
        assert words in found[id_][1]


def test_a_sound_loop_over_several_endless_loaders_fails_no_must():
    report = ac.rehearse([sys.executable, SCRIPTS / "step_based.py", "{out}"], device="cpu")
    assert set(failures(report)) == {"run.resumes_data"}
    for name in ("finite", "modes", "disjoint", "reshuffles", "gradients_cleared", "resumes_weights"):
        assert report[f"run.{name}"].status == "pass"
    assert "lower the count at" in report["run.schedules_advance"].message
    assert "starts its loader again" in report["run.equal_steps"].message
    assert "may start later" in report["run.optimizers_are_live"].message
    assert sum(sentence.startswith("Training read") for sentence in report.seen.sentences) == 4


def test_slips_of_the_loop_are_named():
    report = ac.rehearse([sys.executable, SCRIPTS / "sloppy.py"], device="cpu", steps=8)
    expected = {
        "run.schedules_advance": ("must", "is stepped once in an epoch, against its own steps_per_epoch"),
        "run.modes": ("must", "nothing calls train() again"),
        "run.reshuffles": ("must", "itertools.cycle keeps the batches"),
        "run.memory_steady": ("should", "earlier updates are still in memory"),
        "run.parameters_train": ("should", "which never steps"),
        "run.clips_unscaled": ("should", "never comes between a backward pass and a step"),
        "run.losses_reach_weights": ("should", "each step uses only the last"),
    }
    assert_found(report, expected)


def test_slips_are_named_and_a_probe_that_raises_leaves_the_workers_running(rehearse):
    script = """
        import os, torch
        from torch import nn
        from torch.utils.data import DataLoader

        class Attention(nn.Linear):
            def forward(self, x):
                return nn.functional.scaled_dot_product_attention(super().forward(x), x, x, dropout_p=0.1)

        model, pid = Attention(8, 8), os.getpid()
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        warm_up = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4000))
        train = DataLoader(torch.randn(48, 3, 8), 4, shuffle=True, num_workers=1)
        valid = DataLoader(torch.randn(8, 3, 8), 4)
        while True:
            for x in train:
                assert os.getpid() == pid, "Only a probe's copy raises here."
                optimizer.zero_grad()
                model.train()(x).square().mean().backward()
                optimizer.step()
            warm_up.step()
            for x in valid:
                model.eval()(x)
    """
    expected = {
        "run.modes": ("must", "uses dropout, at train.py:8: it doesn't go by self.training"),
        "run.schedules_advance": ("should", "its warm-up to 0.01 takes 3,999 epochs"),
    }
    report = rehearse(script, device="cpu", steps=12, only=[*expected, "run.finishes", "run.rows_independent"])
    assert_found(report, expected)
    assert "Only a probe's copy raises here" in report["run.rows_independent"].message


def test_ranks_may_differ_by_design():
    report = ac.rehearse([sys.executable, SCRIPTS / "unequal_ranks.py"], device="cpu", steps=8)
    assert failures(report) == {}
    assert (report["run.ranks_agree"].status, report["run.equal_steps"].status) == ("pass", "pass")


def test_ranks_that_differ_by_mistake_are_named():
    command = [sys.executable, SCRIPTS / "unequal_ranks.py", "head_sees_own_items", "copies_rank_0"]
    report = ac.rehearse(command, device="cpu", steps=8, only="run.ranks_agree")
    # Its source still has the line that would average them.
    assert_found(report, {"run.ranks_agree": ("should", "in `classes` (48 parameters")})
    assert "and `local` (18 parameters" in report["run.ranks_agree"].message


def test_task_heads_and_copies_of_weights_are_sound_and_a_trainer_that_reads_a_whole_pass_is_probed():
    report = ac.rehearse([sys.executable, SCRIPTS / "several_tasks.py"], device="cpu", steps=12)
    assert failures(report) == {}
    for name in ("gradients_cleared", "modes", "covers", "once_per_update", "rows_independent", "survives_silence"):
        assert report[f"run.{name}"].status == "pass"
    assert "3 epochs, 2 validations" in report.seen.sentences[0]


def test_slips_beside_task_heads_are_named():
    slips = ["not_detached", "validation_trains", "average_dropped"]
    expected = {
        "run.gradients_cleared": ("must", "That pass is for the SGD of `critic`"),
        "run.modes": ("should", "from no DataLoader changes `trunk.1`"),
        "run.once_per_update": ("should", "never moves: its update at"),
    }
    assert_found(ac.rehearse([sys.executable, SCRIPTS / "several_tasks.py", *slips], device="cpu", steps=8), expected)
