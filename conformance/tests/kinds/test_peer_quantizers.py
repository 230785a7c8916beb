from importlib.metadata import version

import pytest

HAZARDS = {"quantizer.autocast", "quantizer.survives_nan", "quantizer.eval_does_not_start"}


def failures(reports):
    assert not [result for report in reports.values() for result in report if result.status == "error"]
    return {name: {result.id for result in report if result.status == "fail"} for name, report in reports.items()}


def test_encodec_loses_its_start_never_revives_and_commits_only_its_first_stage(verdicts):
    pytest.importorskip("encodec")
    reports = verdicts("peers:encodec")
    ranks = {"quantizer.ranks_agree", "quantizer.uneven_ranks", "quantizer.ranks_match_joined_batch"}
    assert failures(reports) == {
        "vector_quantization": {"quantizer.init_is_stable", "quantizer.revives", *ranks, *HAZARDS},
        "residual_vector_quantization": {
            "residual_quantizer.every_stage_commits",
            "residual_quantizer.ranks_agree",
            "residual_quantizer.uneven_ranks",
            "residual_quantizer.eval_does_not_start",
            "residual_quantizer.host_waits",
        },
    }
    commits = reports["residual_vector_quantization"]["residual_quantizer.every_stage_commits"]
    assert commits.message.endswith("weights 0.5, 0")


def test_vector_quantize_pytorch_breaks_one_must_with_its_masked_cosine_loss(verdicts):
    pytest.importorskip("vector_quantize_pytorch")
    if version("vector-quantize-pytorch") != "1.34.1":
        pytest.skip("the verdicts are those of vector-quantize-pytorch 1.34.1")
    assert failures(verdicts("peers:vector_quantize_pytorch")) == {
        "vector_quantize": HAZARDS,
        "vector_quantize_cosine": {"quantizer.mask_gradient", *HAZARDS},
        "vector_quantize_learnable": HAZARDS,
        "residual_vq": set(),
    }
