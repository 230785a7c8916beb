"""What a user meets who plugs in a dataset or a pipeline: adapter errors, endless streams, and their own files."""

import numpy as np
import pytest
import soundfile as sf
import torch

from audioref_conformance.engine.results import Run
from audioref_conformance.report.pages import render_html, results_from_run
from audioref_conformance.traces.corpus.files import Take, even_takes
from audioref_conformance.traces.corpus.frames import locate

TARGET = """
import gc, itertools, random
import numpy as np, torch
import audioref_conformance as ac
from audioref_conformance.kinds.data.file_items.plain import TRAITS, PlainDataset

@ac.dataset(**TRAITS | {"audio": "wav"})
def wrong_field(paths):
    return PlainDataset(paths)

@ac.pipeline(**TRAITS, lengths=("lengths", 0))
def wrong_batch_field(paths, rank, world_size, batch_size, num_workers):
    return torch.utils.data.DataLoader(PlainDataset(paths), batch_size)

@ac.dataset(**TRAITS)
def ignores_paths(paths):
    return [{"wave": np.random.randn(8000), "name": f"{index}.wav"} for index in range(12)]

@ac.dataset(sample_rate=8000, seconds=1.5)
def only_frames(paths):
    return [PlainDataset(paths)[index]["frames"] for index in range(len(paths))]

@ac.dataset(**TRAITS)
def endless(paths):
    return map(PlainDataset(paths).__getitem__, itertools.cycle(range(len(paths))))

@ac.dataset(**TRAITS)
def endless_without_the_last(paths):
    return map(PlainDataset(paths).__getitem__, itertools.cycle(range(len(paths) - 1)))

class ResamplesWithFFmpeg(PlainDataset):
    def __getitem__(self, index):
        import av

        gc.disable()
        if torch.utils.data.get_worker_info():
            gc.collect(1)  # as any allocation may
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 64), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        av.AudioResampler("fltp").resample(frame)
        return super().__getitem__(index)

@ac.dataset(**TRAITS)
def leaves_threads(paths):
    return ResamplesWithFFmpeg(paths)
"""


@pytest.fixture
def result_of(verdicts, tmp_path):
    (tmp_path / "my_targets.py").write_text(TARGET)

    def check(subject, requirement):
        return verdicts(tmp_path / "my_targets.py", [requirement], [subject], hints=False)[subject][requirement]

    return check


@pytest.mark.parametrize(
    ("subject", "kind", "words"),
    [
        ("wrong_field", "dataset", ["audio='wav' leads nowhere", "'wave': float32 (4096,)", "'name'"]),
        ("wrong_batch_field", "pipeline", ["lengths=('lengths', 0) leads nowhere", "'wave': float32 (4, 4096)"]),
        ("ignores_paths", "dataset", ["can't be identified", "build it over `paths`?"]),
        ("only_frames", "dataset", ["can't be identified", "declare `features` and `hop_length`"]),
    ],
)
def test_a_wrong_adapter_is_an_error_that_says_what_to_do(result_of, subject, kind, words):
    result = result_of(subject, f"{kind}.covers")
    assert result.status == "error"
    assert [each for each in words if each not in result.message] == []


@pytest.mark.parametrize(("subject", "status"), [("endless", "pass"), ("endless_without_the_last", "fail")])
def test_an_endless_stream_gets_a_verdict(result_of, subject, status):
    assert result_of(subject, "dataset.covers").status == status


def test_a_failure_on_the_users_recordings_names_the_file(verdicts, tmp_path):
    wave = np.random.default_rng(0).uniform(-0.5, 0.5, 8000)
    sf.write(tmp_path / "good.wav", wave, 8000)
    sf.write(tmp_path / "array.wav", np.tile(wave[:, None], 8), 8000)
    target = tmp_path / "my_targets.py"
    target.write_text(
        f"""{TARGET}
@ac.dataset(**TRAITS)
class AtMostStereo(PlainDataset):
    def decode(self, index):
        import soundfile
        assert soundfile.info(self.paths[index]).channels <= 2
        return super().decode(index)
"""
    )
    (result,) = verdicts(target, ["dataset.reads_your_recordings"], ["AtMostStereo"], audio=tmp_path)["AtMostStereo"]
    assert (result.status, result.example) == ("fail", "1 of your 2 recordings")
    assert result.message.startswith("array.wav: raised AssertionError")


def test_recordings_that_the_suite_cannot_decode_are_given_too(verdicts, tmp_path):
    sf.write(tmp_path / "good.wav", np.random.default_rng(0).uniform(-0.5, 0.5, 8000), 8000)
    sf.write(tmp_path / "nan.wav", np.full(8000, np.nan), 8000, "FLOAT")
    for name in ("page.flac", "talk.m4a", "talk.webm"):
        (tmp_path / name).write_text("<html>")
    (target := tmp_path / "my_targets.py").write_text(TARGET + "plain = ac.dataset(PlainDataset, **TRAITS)")
    only = "dataset.finite", "dataset.reads_your_recordings"
    report = verdicts(target, only, ["PlainDataset"], audio=tmp_path, hints=False)["PlainDataset"]
    named = [[line.partition(":")[0] for line in report[id_].message.splitlines()] for id_ in only]
    assert named == [["nan.wav"], ["page.flac", "talk.m4a", "talk.webm"]]


def test_a_finding_is_drawn_in_the_html_page(verdicts):
    reports = verdicts("faults:dataset", ["dataset.right_recording"], ["CachedUnderTheWrongName"], hints=False)
    page = render_html(results_from_run(Run({}, list(reports.values())).to_json()))
    chart = page[page.index("Named against held") :]
    assert "<svg" in page
    assert ">named<" in chart
    assert ">held<" in chart


def log_spectrogram(wave):
    window = torch.hann_window(400)
    return torch.stft(torch.from_numpy(wave), 400, 160, window=window, return_complex=True).abs().log().numpy()


def test_frames_are_traced_to_their_recording_and_to_no_other():
    takes = tuple(even_takes(12, 40_000))
    waves = [take.signal.wave for take in takes]
    places = [locate(takes, log_spectrogram(wave[777:]), 160) for wave in waves]
    assert [place.recording for place in places] == list(range(12))
    assert [place.start for place in places] == pytest.approx([777] * 12, abs=40)
    strangers = [Take(number, 40_000).signal.wave for number in range(12, 40)]
    untraceable = [*strangers, waves[0] + waves[1], waves[0][:2000]]
    assert {locate(takes, log_spectrogram(wave), 160) for wave in untraceable} == {None}


def test_workers_dont_hang_on_what_a_read_in_the_main_process_left(result_of):
    assert result_of("leaves_threads", "dataset.worker_safe").status == "pass"


def test_a_file_without_audio_may_be_refused_by_name_and_is_listed(verdicts, tmp_path):
    sf.write(tmp_path / "nothing.wav", np.zeros((0, 2)), 16000)
    (report,) = verdicts("reference:dataset", ["*.reads_your_recordings"], ["mel_dataset"], audio=tmp_path).values()
    (result,) = report
    assert (result.status, "nothing.wav holds no audio" in result.message) == ("pass", True)
