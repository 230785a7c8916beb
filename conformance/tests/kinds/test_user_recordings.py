import gc
import os

import av
import numpy as np
import psutil
import pytest
import soundfile as sf

from audioref_conformance.kinds import recordings

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 60000)
SEEKING = "clip_reader.matches_full_decode"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "site").mkdir()
    for name in ("good.wav", "site/one.ogg", "site/two.ogg", ".hidden.wav"):
        sf.write(tmp_path / name, NOISE, 16000)
    sf.write(tmp_path / "silent.wav", np.zeros(8000), 8000)
    (tmp_path / "page.flac").write_text("<html>")
    return tmp_path


def test_a_failure_names_each_file_and_position_and_what_was_skipped(verdicts, folder):
    reports = verdicts("faults:clip_reader", [SEEKING], ["MiscountsTheLastOggPage"], audio=folder)
    result = reports["MiscountsTheLastOggPage"][SEEKING]
    first, second, skipped = result.message.splitlines()
    assert (result.status, result.example) == ("fail", "0.2 s clips of 2 of your 4 recordings")
    assert first.startswith("site/one.ogg at 3.350 s: ")
    assert second.endswith("it begins 128 frame(s) (8 ms) too late")
    assert skipped.startswith("skipped page.flac: libsndfile can't decode it")


def test_nan_on_a_silent_recording_is_left_to_its_own_requirement(verdicts, folder):
    only = "clip_reader.standardized", SEEKING
    report = verdicts("faults:clip_reader", only, ["DividesByZero"], audio=folder)["DividesByZero"]
    assert {result.status for result in report} == {"pass"}


def test_a_misplaced_window_is_not_blamed_on_the_decoder(verdicts, folder):
    report = verdicts("faults:clip_reader", [SEEKING], ["StartsAtTheCentre"], audio=folder)["StartsAtTheCentre"]
    assert report[SEEKING].status == "pass"
    assert "skipped page.flac" in report[SEEKING].message


@pytest.mark.parametrize("encoding", ["PCM_S8", "PCM_16", "PCM_24"])
def test_decoding_leaves_no_threads_for_a_forked_worker_to_wait_for(tmp_path, encoding):
    sf.write(tmp_path / "a.flac", NOISE.reshape(-1, 3), 16000, encoding)
    gc.collect()
    gc.disable()
    try:
        before = {thread.id for thread in psutil.Process().threads()}
        samples = recordings.decode(tmp_path / "a.flac").samples
        assert {thread.id for thread in psutil.Process().threads()} <= before
    finally:
        gc.enable()
    np.testing.assert_array_equal(samples, sf.read(tmp_path / "a.flac", dtype="float32")[0])


@pytest.mark.parametrize("suffix", ["wav", "aiff", "au", "caf", "w64", "rf64", "flac", "ogg", "mp3"])
def test_a_truncated_file_is_no_oracle(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    sf.write(path, NOISE, 16000)
    assert recordings.decode(path).samples.shape == (60000, 1)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(recordings.Undecodable):
        recordings.decode(path)


def test_a_decode_that_stops_at_a_guessed_length_is_not_taken_for_the_whole(verdicts, tmp_path):
    path = tmp_path / "a.mp3"
    sf.write(path, np.concatenate([NOISE, np.zeros(40000), NOISE / 999, NOISE]), 44100)
    assert recordings.decode(path).is_whole
    path.write_bytes(path.read_bytes()[417:])  # the Xing frame
    assert not recordings.decode(path).is_whole
    report = verdicts("reference:clip_reader", [SEEKING], ["clip_dataset"], audio=tmp_path)["clip_dataset"]
    assert (report[SEEKING].status, report[SEEKING].message[:22]) == ("pass", "checked only the first")


@pytest.mark.parametrize("suffix", ["ogg", "mp3"])
def test_the_first_of_joined_files_is_not_taken_for_the_whole(verdicts, tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    sf.write(path, NOISE, 16000)
    path.write_bytes(2 * path.read_bytes())
    assert not recordings.decode(path).is_whole
    report = verdicts("reference:clip_reader", [SEEKING], ["clip_dataset"], audio=tmp_path)["clip_dataset"]
    assert report[SEEKING].status == "pass"


def test_only_the_beginning_of_a_long_file_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "_MOST_SAMPLES", 1000)
    sf.write(tmp_path / "a.wav", NOISE.reshape(-1, 2), 16000)
    recording = recordings.decode(tmp_path / "a.wav")
    assert (recording.samples.shape, recording.header_frames, recording.is_whole) == ((500, 2), 30000, False)


def test_a_reader_is_given_m4a_files_though_nothing_judges_their_samples(verdicts, folder):
    with av.open(folder / "talk.m4a", "w") as container:
        stream = container.add_stream("aac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(NOISE[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate = 16000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    only = ["clip_reader.reads_recordings"]
    (result,) = verdicts("faults:clip_reader", only, ["StartsAtTheCentre"], audio=folder)["StartsAtTheCentre"]
    assert (result.status, result.message.partition(" at ")[0]) == ("fail", "talk.m4a")
    (result,) = verdicts("reference:clip_reader", only, ["clip_dataset"], audio=folder)["clip_dataset"]
    assert (result.status, "talk.m4a" in result.message) == ("pass", False)
