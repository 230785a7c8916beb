def test_pad_sequence_is_sound_but_its_default_padding_is_loud_for_log_mels(verdicts):
    reports = verdicts("peers:pad_sequence")
    statuses = {(name, result.id): result.status for name, report in reports.items() for result in report}
    assert {key for key, status in statuses.items() if status not in ("pass", "not_applicable")} == {
        ("log_mels_with_default_padding", "pad_collater.quiet_padding")
    }
    assert "padded with 0" in reports["log_mels_with_default_padding"]["pad_collater.quiet_padding"].message
    assert statuses["log_mels", "pad_collater.quiet_padding"] == statuses["waves", "pad_collater.dtype"] == "pass"
