def failures(reports):
    assert all(result.status != "error" for report in reports.values() for result in report)
    return {name: [result.id for result in report.failures] for name, report in reports.items()}


def test_whisper_floors_a_batch_by_its_loudest_clip(verdicts):
    assert failures(verdicts("peers:whisper", profile="default")) == {
        "whisper_one_clip": ["log_mel.short_input", "log_mel.host_waits"],
        "whisper_on_a_batch": ["log_mel.batch_independent", "log_mel.short_input", "log_mel.host_waits"],
    }


def test_speechbrains_fbank_fits_its_own_filters(verdicts):
    report = verdicts("peers:speechbrain_mel", profile="default")["fbank"]
    assert {result.status for result in report if result.id != "log_mel.host_waits"} == {"pass"}
