import pytest

STALE_CACHE = {"reloads", "trains_after_eval"}
VERDICTS = {
    "audiocraft": {
        "vector_quantization": {"init_is_stable", "revives", "autocast", "survives_nan", "eval_does_not_start"},
        "residual_vector_quantization": {"eval_does_not_start"},
    },
    "diffusers": {"default_loss": {"commitment_gradient", "codebook_gradient"}, "corrected_loss": set()},
    "moshi": {
        "one_stage": {*STALE_CACHE, "uneven_ranks", "autocast", "survives_nan"},
        "stack": {*STALE_CACHE, "uneven_ranks"},
    },
    "snac_quantizers": {"one_stage": {"autocast", "unusual_input"}, "stack": set()},
    "transformers_quantizers": {
        "dac_stage": {"autocast", "unusual_input"},
        "dac": set(),
        "encodec": set(),
        "mimi": {"reloads"},
    },
}


@pytest.mark.parametrize("peer", VERDICTS)
def test_the_failures_are_those_of_the_findings(peer, verdicts):
    reports = verdicts(f"peers:{peer}", shrink=False, hints=False, timeout=60)
    assert all(sum(result.status == "pass" for result in report) >= 3 for report in reports.values())
    assert {
        name: {result.id.partition(".")[2] for result in report if result.status in ("fail", "error")}
        for name, report in reports.items()
    } == VERDICTS[peer]


@pytest.mark.parametrize("seed", [3, 8])
def test_averaged_buffers_are_judged_though_they_move_vectors_to_other_codes(seed, verdicts):
    only = ["quantizer.ranks_match_joined_batch"]
    report = verdicts("peers:audiocraft", only, ["vector_quantization"], seed=seed, timeout=60)["vector_quantization"]
    assert [result.status for result in report] == ["pass"]
