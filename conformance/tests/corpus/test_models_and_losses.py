import pytest

PADDING = {"ignores_padding", "no_gradient_to_padding"}
VERDICTS = {
    "audiomentations": {"add_background_noise": {"snr_of_partial_loop"}},
    "auraloss": {
        "spectral_convergence": {"mean_over_items"},
        "log_magnitude": set(),
        "multi_resolution_stft": {"mean_over_items"},
        "si_sdr": set(),
        "error_to_signal": set(),
    },
    "snac": {"multi_rate_quantizer": set(), "codec": set()},
    "transformers_speech": {
        "wav2vec2_layer_norm": {"survives_short_item"},
        "wav2vec2_group_norm": {*PADDING, "survives_short_item"},
        "gumbel_quantizer": set(),
        "mimi_quantizer": {"reloads"},
    },
}


@pytest.mark.parametrize("peer", VERDICTS)
def test_the_failures_are_those_of_the_findings(peer, verdicts):
    reports = verdicts(f"peers:{peer}", shrink=False, hints=False, timeout=60)
    assert all(sum(result.status == "pass" for result in report) >= 5 for report in reports.values())
    assert {
        name: {result.id.partition(".")[2] for result in report if result.status in ("fail", "error")}
        for name, report in reports.items()
    } == VERDICTS[peer]
