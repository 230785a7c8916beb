from types import SimpleNamespace

import pytest
import soundfile as sf

from audioref_conformance.kinds.data.clip_reader import edits
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTraits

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
EDITED = [f"clip_reader.{name}" for name in ("exact_in_cut_files", "exact_in_reencoded_files", "reaches_joined_parts")]
with_seek_bug = pytest.mark.skipif(sf.__libsndfile_version__ != "1.2.2", reason="the verdict is libsndfile 1.2.2's")


@with_seek_bug
@pytest.mark.parametrize("library", ["librosa", "lhotse"])
def test_a_library_that_seeks_fails_only_on_ogg_and_on_edited_files(verdicts, library):
    pytest.importorskip(library)
    (report,) = verdicts(f"peers:{library}_clips").values()
    unasked = ["clip_reader.standardized", "clip_reader.reads_recordings"]
    others = {result.id: result.status for result in report if result.status != "pass"}
    assert others == dict.fromkeys([SEEKING, *EDITED], "fail") | dict.fromkeys(unasked, "not_applicable")
    assert ".ogg file" in report[SEEKING].example
    assert "too late" in report[SEEKING].message


@with_seek_bug
def test_a_plain_seek_fails_on_the_real_ogg_files(verdicts, tmp_path, shared_data):
    (tmp_path / "plain_seek.py").write_text(PLAIN_SEEK)
    report = verdicts(tmp_path / "plain_seek.py", only=[SEEKING], audio=shared_data / "audio")["seek_and_read"]
    failures = [line for line in report[SEEKING].message.splitlines() if not line.startswith("skipped")]
    assert [line.split(" at ")[0] for line in failures] == ["humpback.ogg", "robin.ogg", "speech.ogg"]


@with_seek_bug
def test_a_cut_flac_of_the_users_fails_a_plain_seek_but_not_a_reader_that_refuses_it(verdicts, tmp_path):
    refusing = PLAIN_SEEK.replace("    count = round", "    sf.read(path)\n    count = round")
    (tmp_path / "readers.py").write_text(PLAIN_SEEK + refusing.replace("seek_and_read", "reads_all_first"))
    trial = SimpleNamespace(traits=ClipReaderTraits())
    only = [SEEKING, "clip_reader.reads_recordings", EDITED[0]]
    with edits.cut_flac(trial, 16000, 3) as recording:
        reports = verdicts(tmp_path / "readers.py", only=only, audio=recording.path.parent)
    assert [reports["seek_and_read"][name].status for name in only] == ["fail", "pass", "fail"]
    assert reports["seek_and_read"][SEEKING].message.startswith("cut.flac at ")
    assert [reports["reads_all_first"][name].status for name in only[1:]] == ["pass", "not_applicable"]
    assert "cut.flac" not in reports["reads_all_first"][SEEKING].message


def test_the_reference_passes_on_the_real_files(verdicts, shared_data):
    reports = verdicts("reference:clip_reader", subjects=["clip_dataset"], audio=shared_data / "audio")
    assert {result.status for result in reports["clip_dataset"]} == {"pass"}
