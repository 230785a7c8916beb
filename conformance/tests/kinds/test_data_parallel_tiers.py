"""Each result names where it ran, and no subject is passed for what didn't run."""

import pytest
import torch

from audioref_conformance.engine.difference import judge_difference
from audioref_conformance.engine.judge import judge_part, judge_requirement, judge_smoke
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.trial import Trial
from audioref_conformance.kinds.models.data_parallel import faults, reference
from audioref_conformance.kinds.models.data_parallel.contract import KIND
from audioref_conformance.kinds.models.data_parallel.tiers import CPU_TIER, SIMULATED_TIER

NOT_ABOUT_REPLICAS = {"data_parallel.placement", "data_parallel.default_devices"}
FAULTS = [
    each
    for each in vars(faults).values()
    if getattr(each, "catches", ()) and NOT_ABOUT_REPLICAS.isdisjoint(each.catches)
]


class Unwatched:
    def announce(self, example):
        pass


def cpu_part(requirement_id):
    (part,) = (part for part in KIND.requirements[requirement_id].parts if part.tier == CPU_TIER)
    return part


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_one_to_four_cpu_replicas_and_batches_of_one_to_nine_catch_the_fault(fault):
    def catches(part, replicas, rows):
        try:
            part.body(Trial(fault, Options(), Unwatched()), replicas, rows)
        except Exception:
            part.body(Trial(sound, Options(), Unwatched()), replicas, rows)
            return True
        return False

    sound = reference.data_parallel
    for part in map(cpu_part, fault.catches):
        assert any(catches(part, replicas, rows) for replicas in (2, 3, 4, 1) for rows in range(1, 10))


def test_the_default_profile_pins_that_whole_grid():
    pinned = cpu_part("data_parallel.gradients").pinned(Trial(reference.data_parallel, Options(), Unwatched()))
    assert pinned == [{"replicas": replicas, "rows": rows} for replicas in range(1, 5) for rows in range(1, 10)]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_simulated_devices_catch_the_fault(four_devices, fault):
    trial = Trial(fault, Options("quick", device="simulated", shrink=False), Unwatched())
    for requirement_id in fault.catches:
        (part,) = (part for part in KIND.requirements[requirement_id].parts if part.tier == SIMULATED_TIER)
        # Only a repeated device can share a buffer.
        assert judge_part(part, trial).status == ("pass" if fault is faults.SharesBuffers else "fail")


@pytest.mark.skipif(torch.cuda.is_available(), reason="describes a machine without a GPU")
def test_a_wrapper_that_falls_back_to_a_plain_call_is_judged_on_simulated_devices():
    trial = Trial(KIND(lambda module, devices: torch.nn.DataParallel(module, devices)), Options("quick"), Unwatched())
    assert judge_part(cpu_part("data_parallel.keywords"), trial).message.endswith("it made one plain call")
    outcome = judge_requirement(trial, "data_parallel.keywords")
    if outcome.status == "skipped":
        pytest.skip(outcome.message)
    assert (outcome.status, outcome.tier) == ("fail", SIMULATED_TIER)


def test_a_wrapper_that_refuses_the_cpu_is_told_which_trait_to_declare():
    subject = KIND(lambda module, devices: lambda x: torch.nn.parallel.replicate(module, devices))
    outcome = judge_smoke(Trial(subject, Options(), Unwatched()))
    assert outcome.status == "error"
    assert "declare needs_gpu=True" in outcome.message


def test_diff_compares_outputs_and_gradients_with_the_reference():
    subjects = (reference.data_parallel_mean_padded, faults.DetachesReplicas, KIND(lambda module, devices: module))
    outcomes = [judge_difference(Trial(subject, Options("quick"), Unwatched())) for subject in subjects]
    assert [outcome.status for outcome in outcomes] == ["pass", "fail", "skipped"]
    assert "gradient" in outcomes[1].message


@pytest.mark.skipif(torch.cuda.is_available(), reason="describes a machine without a GPU")
def test_a_pass_names_the_tiers_that_ran_and_those_that_did_not(verdicts):
    result = verdicts("reference:data_parallel")["data_parallel"]["data_parallel.gradients"]
    assert (result.status, result.tier) == ("pass", "CPU replicas")
    assert result.message == "skipped real CUDA: needs a GPU and --device cuda"
