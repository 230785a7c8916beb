import pytest

pytest.importorskip("torchaudio")


def test_torchaudio_fails_only_through_its_defaults(verdicts):
    reports = verdicts("peers:torchaudio", shrink=False)
    broken = {name: {r.id for r in report if r.status in ("fail", "error")} for name, report in reports.items()}
    assert broken == {
        "mel_spectrogram": {"log_mel.short_input"},
        "mel_spectrogram_as_librosa": set(),
        "default_rate_on_24_khz": {"log_mel.matches_convention", "log_mel.tone_in_band", "log_mel.short_input"},
        "defaults_with_top_db": {"log_mel.batch_independent", "log_mel.no_empty_filters", "log_mel.short_input"},
        "kaldi_fbank": {"log_mel.host_waits"},
    }
    assert reports["mel_spectrogram"]["log_mel.matches_convention"].status == "pass"
    for requirement in "log_mel.matches_convention", "log_mel.tone_in_band":
        assert "filters are for 16 kHz audio, not 24 kHz" in reports["default_rate_on_24_khz"][requirement].message
