import pytest
import soundfile as sf

PLAIN_SEEK = """
import numpy as np
import soundfile as sf
import audioref_conformance as ac

@ac.clip_reader(standardized=False, resamples=False)
def seek_and_read(path, center, duration, sample_rate):
    count = round(duration * sample_rate)
    start = max(0, min(int((center - duration / 2) * sample_rate), sf.info(path).frames - count))
    return sf.read(path, count, start, always_2d=True, fill_value=0)[0][:, 0]
"""
SEEKING = "clip_reader.matches_full_decode"
with_seek_bug = pytest.mark.skipif(sf.__libsndfile_version__ != "1.2.2", reason="the verdict is libsndfile 1.2.2's")


@with_seek_bug
@pytest.mark.parametrize("library", ["librosa", "lhotse"])
def test_a_library_that_seeks_fails_only_on_ogg(verdicts, library):
    pytest.importorskip(library)
    (report,) = verdicts(f"peers:{library}_clips").values()
    others = {result.id: result.status for result in report if result.status != "pass"}
    assert others == {SEEKING: "fail", "clip_reader.standardized": "not_applicable"}
    assert ".ogg file" in report[SEEKING].example
    assert "too late" in report[SEEKING].message


@with_seek_bug
def test_a_plain_seek_fails_on_the_real_ogg_files(verdicts, tmp_path, shared_data):
    (tmp_path / "plain_seek.py").write_text(PLAIN_SEEK)
    report = verdicts(tmp_path / "plain_seek.py", only=[SEEKING], audio=shared_data / "audio")["seek_and_read"]
    failures = [line for line in report[SEEKING].message.splitlines() if not line.startswith("skipped")]
    assert [line.split(" at ")[0] for line in failures] == ["humpback.ogg", "robin.ogg", "speech.ogg"]


def test_the_reference_passes_on_the_real_files(verdicts, shared_data):
    reports = verdicts("reference:clip_reader", subjects=["clip_dataset"], audio=shared_data / "audio")
    assert {result.status for result in reports["clip_dataset"]} == {"pass"}
