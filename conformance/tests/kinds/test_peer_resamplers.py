import pytest


@pytest.mark.parametrize(
    ("peer", "library"), [("scipy", "scipy"), ("soxr", "soxr"), ("torchaudio_resampler", "torchaudio")]
)
def test_a_public_resampler_meets_every_requirement(peer, library, verdicts):
    pytest.importorskip(library)
    assert {result.status for report in verdicts(f"peers:{peer}").values() for result in report} == {"pass"}
