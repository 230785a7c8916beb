import pytest

pytest.importorskip("librosa")


def test_librosa_fails_only_with_top_db_on_a_batch(verdicts):
    reports = verdicts("peers:librosa_mel", shrink=False)
    assert all(report["log_mel.matches_convention"].status == "pass" for report in reports.values())
    broken = [(name, r.id) for name, report in reports.items() for r in report if r.status in ("fail", "error")]
    assert broken == [("melspectrogram_of_a_batch", "log_mel.batch_independent")]
