"""What workers and ranks do with GPUs, shown on simulated ones."""

import pytest
import torch

from audioref_conformance.engine import devices, judge, simulated
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.trial import Trial
from audioref_conformance.kinds.models.data_parallel.reference import data_parallel

pytestmark = pytest.mark.skipif(simulated.why_unavailable() is not None, reason="devices can't be simulated")

KIND = '''
import pathlib, torch, torch.distributed as dist
from hypothesis import strategies as st

class StepTraits(ac.Traits):
    needs_gpu: bool = ac.trait("It has no CPU path.", default=False)

step = ac.Kind("step", "Works on a tensor.", ("x",), "anything", traits=StepTraits)

def call(trial, size=1):
    return trial.call(torch.ones(size, device=trial.device))

@step.must(given={"size": st.integers(1, 9)})
def alone(trial, size):
    """It returns.

    Training stops."""
    call(trial, size)

@step.must()
def on_ranks(trial):
    """It returns on three ranks, and then on two.

    Training stops."""
    trial.remark(str([trial.on_ranks(call, 3), trial.on_ranks(call, 2)]))
'''


@pytest.fixture
def check(write, verdicts):
    def run(subjects, requirement, device="simulated", **settings):
        reports = verdicts(write("steps.py", KIND + subjects), [f"step.{requirement}"], device=device, **settings)
        return [report[f"step.{requirement}"] for report in reports.values()]

    return run


def test_a_subject_of_any_kind_that_needs_a_gpu_gets_simulated_ones_and_the_others_keep_the_cpu(check):
    needy, plain, undeclared = check(
        """
@step(needs_gpu=True)
def needy(x): assert x.is_cuda and torch.cuda.device_count() == 4
@step()
def plain(x): assert x.is_cpu and torch.cuda.is_initialized() is False
@step()
def undeclared(x): x.cuda()
""",
        "alone",
        device="cpu",
    )
    assert [(each.status, each.tier) for each in (needy, plain)] == [("pass", "simulated CUDA"), ("pass", "")]
    assert torch.cuda.is_available() or undeclared.message.endswith("check it with --device simulated.")


@pytest.mark.parametrize("requirement", ["alone", "on_ranks"])
def test_what_cannot_be_simulated_is_skipped_even_if_the_subject_hides_it(check, requirement):
    results = check(
        """
@step()
def graphs(x): torch.cuda.CUDAGraph()
@step()
def hides_it(x):
    try: torch.cuda.CUDAGraph()
    except Exception: raise ValueError("something else") from None
@step()
def extension(x): raise RuntimeError("x must be a CUDA tensor")
""",
        requirement,
    )
    assert [result.status for result in results] == ["skipped"] * 3
    assert results[0].message == results[1].message == "simulated devices can't run CUDA graphs"


def test_a_device_side_assert_fails_the_example_that_caused_it_and_no_other_subject(check):
    raises, hides_it, sound = check(
        """
@step()
def raises(x): x[torch.tensor([-5 if len(x) < 5 else 0]) if len(x) > 1 else 0]
@step()
def hides_it(x):
    try: x[torch.tensor([99])]
    except RuntimeError: pass
@step()
def sound(x): x + 1
""",
        "alone",
    )
    assert [result.status for result in (raises, hides_it, sound)] == ["fail", "fail", "pass"]
    assert raises.example in ("size=2", "size=3", "size=4")
    assert "index -5 is out of bounds" in raises.message


def test_every_rank_leaves_its_group_and_has_a_gpu_of_its_own(check, tmp_path):
    (result,) = check(
        f"""
destroy = dist.destroy_process_group
def leave():
    pathlib.Path({str(tmp_path)!r}, f"rank {{dist.get_rank()}} left").touch()
    destroy()
dist.destroy_process_group = leave

@step()
def where(x): return x.device.index if x.device.index == torch.cuda.current_device() else None
""",
        "on_ranks",
    )
    assert result.message == "[[0, 1, 2], [0, 1]]"
    assert sorted(path.name for path in tmp_path.glob("rank*")) == ["rank 0 left", "rank 1 left", "rank 2 left"]


def test_reducing_a_cpu_tensor_fails_where_training_would_use_nccl(check):
    subject = "@step()\ndef counts_on_cpu(x): dist.all_reduce(torch.ones(1))"
    (with_nccl,), (with_gloo,) = check(subject, "on_ranks"), check(subject, "on_ranks", device="simulated:1")
    assert (with_nccl.status, with_gloo.status) == ("fail", "pass")
    assert "No backend type associated with device type cpu" in with_nccl.message


def test_the_first_collective_is_made_before_any_example_is_timed(check):
    (result,) = check(
        """
reduce, made = dist.all_reduce, []
dist.all_reduce = lambda tensor: made.append(reduce(tensor))

@step()
def collectives_so_far(x): return len(made)
""",
        "on_ranks",
    )
    assert result.message == "[[1, 1, 1], [2, 2]]"


def test_ranks_start_at_the_gpu_that_was_asked_for_and_share_it_if_there_are_too_few(four_devices):
    def gpus(world_size):
        return [devices.rank_device(Options(device="cuda:2"), rank, world_size).index for rank in range(world_size)]

    assert (gpus(3), gpus(5)) == ([2, 3, 0], [2] * 5)


def test_results_name_the_gpus_and_count_no_simulated_one(four_devices, session):
    recorded = session.environment(Options(device="simulated:2"))
    assert [recorded[key] for key in ("device", "gpu", "gpu_count")] == ["simulated:2", "simulated", 0]
    as_if_real = devices.describe_devices(Options(device="cuda:1"))
    assert as_if_real == {"gpu": "simulated", "gpu_count": 4, "backend": "nccl for up to 4 ranks, then gloo"}


def test_a_torch_that_cannot_simulate_skips_with_the_reason(monkeypatch):
    monkeypatch.setattr(simulated, "why_unavailable", lambda: "the self-test failed")
    trial = Trial(data_parallel, Options(device="simulated"), None)
    assert judge.judge_on_devices(lambda trial: Outcome("pass"), trial) == Outcome("skipped", "the self-test failed")


@pytest.mark.parametrize("requirement", ["alone", "on_ranks"])
def test_checks_run_without_tf32_though_the_target_asks_for_it(check, requirement):
    subject = """
torch.set_float32_matmul_precision("high")

@step()
def exact(x):
    assert not (torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)
"""
    assert [result.status for result in check(subject, requirement, device="cpu")] == ["pass"]
