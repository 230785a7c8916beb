"""A command that never gets to training is exit 2, with its cause and its last output."""

import sys

import pytest

import audioref_conformance as ac
from audioref_conformance.cli import main


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give the training command after --"),
        (["--", "no-such-program"], "'no-such-program' doesn't exist"),
        (["--", "train.py"], "put its Python first"),
        (["--", "echo", "a; b $HOME"], "started no Python.\nIts last output"),
        (["--", sys.executable, "-c", "print('hello')"], "never imported torch"),
        (["--", sys.executable, "-c", "import no_such_package"], "a package is missing"),
        (["--", sys.executable, "-c", "open('data/train.csv')"], "FileNotFoundError"),
        (["--", sys.executable, "missing.py"], "can't open file"),
        (["--timeout", "1", "--", "sleep", "300"], "started no Python (nothing happened"),
        (["--", sys.executable, "train.py", "{checkpoint}"], "belongs in --resume-with"),
        (["--resume-with='open", "--", sys.executable], "can't be split"),
        (["--gpus", "0", "--", sys.executable], "gpus must be a positive number"),
        (["--only", "run.finishs", "--", sys.executable], "Did you mean 'run.finishes'"),
    ],
)
def test_the_cause_is_named(words, message, capsys):
    assert main(["rehearse", *words]) == 2
    assert message in capsys.readouterr().err


def test_a_script_that_takes_no_step_is_no_pass(rehearse):
    with pytest.raises(ac.UsageError, match="took no optimiser step"):
        rehearse("import torch; torch.nn.Linear(2, 1).cuda()(torch.ones(2).cuda()).backward()")


def test_what_cannot_be_simulated_is_named_with_its_line(rehearse):
    with pytest.raises(ac.UsageError, match=r"(?s)only a real GPU can do.*CUDA graphs.*train.py:2"):
        rehearse("import torch\ntorch.cuda.CUDAGraph()")


def test_run_takes_no_adapter():
    with pytest.raises(ac.UsageError, match=r"call ac\.rehearse"):
        ac.run()
