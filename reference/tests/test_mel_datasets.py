import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch

from audioref import LogMel, MelDataset, PseudoDataset, compat

BRIEF = {"min_duration": 0.05, "max_duration": 0.1}
STEREO = np.random.default_rng(0).uniform(-0.5, 0.5, (1200, 2)).astype(np.float32)


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "sub").mkdir()
    soundfile.write(tmp_path / "a b.wav", STEREO, 24000, "FLOAT")
    soundfile.write(tmp_path / "sub" / "é.flac", STEREO, 48000)
    return tmp_path


def test_the_default_pseudo_dataset_has_100_clips_of_1_to_30_seconds_at_24_khz():
    dataset = PseudoDataset()
    assert (len(dataset), dataset.sample_rate) == (100, 24000)
    assert dataset.num_samples == PseudoDataset(100, 24000, 1, 30, seed=0).num_samples
    assert 24000 <= min(dataset.num_samples) < 48000
    assert 29 * 24000 < max(dataset.num_samples) <= 30 * 24000


def test_pseudo_lengths_reach_both_limits():
    assert set(PseudoDataset(40, 8000, 1 / 8000, 3 / 8000).num_samples) == {1, 2, 3}
    assert len(PseudoDataset(0)) == 0


def test_a_pseudo_item_is_full_scale_noise_and_its_mel():
    dataset = PseudoDataset(3, 16000, **BRIEF)
    wave, mel = dataset[1]
    assert (wave.shape, wave.dtype) == ((dataset.num_samples[1],), torch.float32)
    assert -1 <= wave.min() < -0.98
    assert 0.98 < wave.max() <= 1
    assert torch.equal(mel, LogMel(16000)(wave))


def test_a_pseudo_item_depends_only_on_its_seed_and_index():
    state = torch.get_rng_state()
    dataset, other = PseudoDataset(3, **BRIEF), PseudoDataset(3, **BRIEF, seed=1)
    assert torch.equal(dataset[2][0], pickle.loads(pickle.dumps(dataset))[-1][0])
    assert len({float(wave[0]) for wave, _ in [*dataset, *other]}) == 6
    assert dataset.num_samples != other.num_samples
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_outside_the_dataset_is_named(index):
    dataset = PseudoDataset(3, **BRIEF)
    assert torch.equal(dataset[-3][0], dataset[0][0])
    with pytest.raises(IndexError, match=f"index {index} is outside a dataset of 3 items"):
        dataset[index]


def test_the_pseudo_dataset_needs_no_audio_libraries():
    code = "import sys; sys.modules.update(soundfile=None, soxr=None); import audioref; audioref.PseudoDataset()[0]"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_copied_spelling_has_the_copied_filters():
    wave, mel = compat.PseudoDataset("not read", 22050, (0.1, 0.1))[0]
    assert len(wave) == 2205
    assert torch.equal(mel, compat.preprocess(wave)[0])
    assert compat.PseudoDataset().num_samples == PseudoDataset().num_samples


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: PseudoDataset(-1), ValueError, "size must be at least 0, got -1"),
        (lambda: PseudoDataset(min_duration=0), ValueError, "min_duration must be above 0, got 0"),
        (lambda: PseudoDataset(max_duration=0.5), ValueError, "max_duration must be at least 1.0, got 0.5"),
        (lambda: PseudoDataset(seed=None), TypeError, "seed must be an integer, got None"),
        (lambda: PseudoDataset(features="mel"), TypeError, "features must be callable, got 'mel'"),
        (lambda: PseudoDataset(features=LogMel(16000)), ValueError, "built for 16000 Hz, but sample_rate=24000"),
        (lambda: compat.PseudoDataset(range=5), ValueError, "range must be (shortest, longest) in seconds, got 5"),
        (lambda: MelDataset([]), ValueError, "source holds no recordings: []"),
        (lambda: MelDataset(3), TypeError, "source must be a folder, a list file or paths, got 3"),
        (lambda: MelDataset(["a.wav", None]), TypeError, "source[1] must be a path, got None"),
        (lambda: MelDataset("no-such-list.txt"), FileNotFoundError, "no-such-list.txt"),
        (lambda: MelDataset(["a.wav"], 0), ValueError, "sample_rate must be at least 1, got 0"),
        (lambda: MelDataset(["a.wav"], channel=-1), ValueError, "channel must be at least 0, got -1"),
        (lambda: MelDataset(["a.wav"], resampler="sinc"), ValueError, "resampler must be one of 'fft', 'soxr'"),
        (lambda: MelDataset(["a.wav"], on_error="pass"), ValueError, "on_error must be one of 'raise', 'skip'"),
    ],
)
def test_a_bad_argument_is_named(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()


def test_a_folder_gives_each_recording_at_the_asked_rate_with_its_mel(corpus):
    (first, first_mel), (second, second_mel) = pickle.loads(pickle.dumps(MelDataset(corpus)))
    assert torch.equal(first, torch.from_numpy(STEREO[:, 0]))
    assert torch.equal(first_mel, LogMel(24000)(first))
    assert (second.shape, second_mel.shape, second_mel.dtype) == ((600,), (80, 3), torch.float32)


def test_channel_resampler_and_features_are_used(corpus):
    wave, features = MelDataset(corpus, channel="mean", features=torch.neg)[0]
    torch.testing.assert_close(wave, torch.from_numpy(STEREO.mean(1)))
    assert torch.equal(features, -wave)
    assert not torch.equal(MelDataset(corpus, resampler="fft")[1][0], MelDataset(corpus)[1][0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_file_names_paths_from_its_own_folder(corpus, encoding):
    lines = f"# speaker 1\r\nsub/é.flac |some\u2028text|0\r\n\r\n{corpus}/a b.wav\t1200\r\n" + "a b.wav\n" * 600
    (corpus / "train.txt").write_bytes(lines.encode(encoding))
    assert MelDataset(corpus / "train.txt").paths == [str(corpus / "sub/é.flac")] + [str(corpus / "a b.wav")] * 601


def test_relative_paths_begin_at_the_root_and_survive_a_change_of_directory(corpus, monkeypatch):
    monkeypatch.chdir(corpus)
    (corpus / "train.txt").write_text("é.flac", encoding="utf-8")
    for source, root in [("train.txt", "sub"), (iter(["é.flac"]), "sub"), ("sub", None), ("sub/é.flac", None)]:
        assert MelDataset(source, audio_root=root).paths == [str(corpus / "sub/é.flac")]


def test_a_list_saved_by_windows_needs_its_encoding(corpus):
    (corpus / "train.txt").write_bytes("a b.wav\r\nsub\\é.flac".encode("cp1252"))
    with pytest.raises(ValueError, match=r"line 2 is not Unicode text.*encoding='cp1252'"):
        MelDataset(corpus / "train.txt")
    assert MelDataset(corpus / "train.txt", encoding="cp1252").paths == [
        str(corpus / "a b.wav"),
        str(corpus / "sub/é.flac"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        '"a.wav"\n"sub\\b c.wav"',
        "a.wav,hello, world\nsub/b c.wav;3",
        "a.wav 0\nsub/b c.wav 1",
        'Speakers, 2024\n\npath,text\n"a.wav","see b.wav"\n,,\n"# note",\n"sub/b c.wav|it\'s ""so"""',
    ],
)
def test_a_list_saved_by_a_spreadsheet_gives_the_clean_paths(tmp_path, content):
    (tmp_path / "list.csv").write_text(content)
    assert MelDataset(tmp_path / "list.csv").paths == [str(tmp_path / "a.wav"), str(tmp_path / "sub/b c.wav")]


def test_a_listed_name_that_exists_is_taken_as_written(tmp_path):
    names = ["Dr.No, take 2.wav", "#1.wav", "no suffix"]
    for name in names:
        (tmp_path / name).touch()
    (tmp_path / "list.txt").write_text("\n".join([*names, f"{names[0]},hello"]))
    assert MelDataset(tmp_path / "list.txt").paths == [str(tmp_path / name) for name in (*names, names[0])]


@pytest.mark.parametrize(
    ("content", "line"), [("LJ001-0001|text\nLJ001-0002|text", 1), ("a.wav\n\nb", 3), ("id,path\n7,a.wav", 2)]
)
def test_a_line_that_is_no_path_is_refused_by_its_number(tmp_path, content, line):
    (tmp_path / "list.txt").write_text(content)
    with pytest.raises(ValueError, match=rf"list\.txt, line {line}: .* is no file; each line must begin"):
        MelDataset(tmp_path / "list.txt")


@pytest.mark.parametrize(
    ("write", "error"),
    [
        (lambda path: None, FileNotFoundError),
        (lambda path: path.write_bytes(b""), ValueError),
        (lambda path: path.write_text("not audio"), ValueError),
        (lambda path: soundfile.write(path, np.array([0, np.nan]), 24000, "FLOAT"), ValueError),
    ],
)
def test_a_bad_file_is_named_with_its_item_or_skipped(corpus, write, error):
    paths = [corpus / "a b.wav", corpus / "bad.wav"]
    write(paths[1])
    with pytest.raises(error, match=r"item 1: .*bad\.wav"):
        MelDataset(paths)[1]
    with pytest.warns(UserWarning, match=r"skipping item 1: .*bad\.wav"):
        assert MelDataset(paths, on_error="skip")[1] is None


def test_real_recordings_give_finite_mels_that_match_their_waves(shared_data):
    names = ["bus.opus", "common_voice.mp3", "digital_silence.wav", "mono_float64.wav", "three_channels.flac"]
    for wave, mel in MelDataset(names, audio_root=shared_data / "audio"):
        assert mel.shape == (80, 1 + len(wave) // 300)
        assert mel.isfinite().all()
