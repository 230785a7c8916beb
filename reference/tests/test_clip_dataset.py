import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.signal
import soundfile as sf
import soxr
import torch

from audioref import ClipDataset, MelDataset, compat
from audioref.datasets import open_files

RATE = 8000


@pytest.fixture
def noise(tmp_path):
    """Three seconds of 16-bit stereo, as written to noise.wav."""
    samples = np.random.default_rng(0).integers(-30000, 30000, (3 * RATE, 2), dtype=np.int16)
    sf.write(tmp_path / "noise.wav", samples, RATE)
    return samples / 32768


@pytest.fixture
def clips(tmp_path, noise):
    def build(*positions, name="noise.wav", rate=RATE, duration=0.5, standardize=False, **options):
        table = {"fn": [name] * len(positions), "pos": positions}
        return ClipDataset(table, tmp_path, rate, duration, standardize=standardize, **options)

    return build


@pytest.mark.parametrize(
    ("position", "start"), [(1.0, 6000), (1.00012, 6000), (1.00013, 6001), (0, 0), (0.2, 0), (2.9, 20000), (3, 20000)]
)
def test_the_window_is_centred_and_moved_inside_the_file(clips, noise, position, start):
    clip, row = clips(position)[0]
    assert (clip.dtype, row) == (torch.float32, 0)
    np.testing.assert_array_equal(clip, noise[start : start + 4000, 0])


def test_a_short_file_is_padded_on_the_right(clips, noise):
    np.testing.assert_array_equal(clips(2.0, duration=4)[0][0], np.pad(noise[:, 0], (0, RATE)))


def test_a_channel_or_the_mean_can_be_chosen(clips, noise):
    np.testing.assert_array_equal(clips(0, channel=1)[0][0], noise[:4000, 1])
    np.testing.assert_array_equal(clips(0, channel="mean")[0][0], noise[:4000].mean(axis=1))
    with pytest.raises(ValueError, match=r"row 0: .*noise.wav has 2 channel\(s\), counted from 0, so no channel 2"):
        clips(0, channel=2)[0]


def test_the_fft_can_be_chosen_and_is_the_old_spellings(tmp_path, noise):
    expected = scipy.signal.resample(noise[6000:10000, 0], 3000)
    arguments = {"fn": ["noise.wav"], "pos": [1]}, tmp_path, 6000, 0.5
    for dataset in (ClipDataset(*arguments, resampler="fft"), compat.Dataset(*arguments)):
        np.testing.assert_allclose(dataset[0][0], (expected - expected.mean()) / expected.std(), atol=5e-6)


@pytest.mark.parametrize("rate", [1000, 6000, 7999, 44100])
def test_by_default_a_clip_is_a_stretch_of_the_resampled_recording(clips, noise, rate):
    expected = soxr.resample(noise[:, 0], RATE, rate)[rate : rate + round(rate / 2)]
    np.testing.assert_allclose(clips(1.25, rate=rate)[0][0], expected, atol=1e-5)


@pytest.mark.parametrize("position", [0, 0.251, 1.5, 3])
def test_a_large_offset_makes_no_click_at_a_clips_ends(tmp_path, clips, noise, position):
    sf.write(tmp_path / "hydrophone.wav", 0.3 + noise / 1000, RATE, "FLOAT")
    assert (clips(position, name="hydrophone.wav", rate=6000)[0][0] - 0.3).abs().max() < 0.002


@pytest.mark.parametrize("gains", [(0, 1), (1e-3, 1), (0, 1e-3), (0, 0, 0, 0.1)])
@pytest.mark.parametrize("offset", [0, 0.05])
def test_sound_that_is_only_on_another_channel_asks_for_one(tmp_path, clips, noise, gains, offset):
    sf.write(path := tmp_path / "right.wav", noise[:, :1] * gains + offset, RATE, "FLOAT")
    for dataset in (clips(1, name=path.name), MelDataset(path)):
        with pytest.raises(ValueError, match=rf"right\.wav has its sound on .* channel={len(gains) - 1}"):
            dataset[0]
    assert clips(1, name=path.name, channel=0)[0][0].std() < 1e-3
    assert compat.Dataset({"fn": [path.name], "pos": [1]}, tmp_path, RATE, 0.5)[0] is not None


def test_a_pause_on_channel_0_is_no_error(tmp_path, clips, noise):
    sf.write(tmp_path / "turns.wav", noise * np.repeat([[0, 1], [0, 1], [1, 0]], RATE, axis=0), RATE)
    assert not clips(1, name="turns.wav")[0][0].any()


@pytest.mark.parametrize("gains", [(0, 0), (0, 1e-4), (1e-3, 0.05), (1, 0), (1e-3, 1e-3, 1e-3)])
def test_silence_dither_and_a_fainter_microphone_are_read_from_channel_0(tmp_path, clips, noise, gains):
    sf.write(tmp_path / "quiet.wav", noise[:, :1] * gains, RATE, "FLOAT")
    np.testing.assert_allclose(clips(0, name="quiet.wav")[0][0], noise[:4000, 0] * gains[0], rtol=1e-6)


@pytest.mark.parametrize("resampler", ["fft", "soxr"])
@pytest.mark.parametrize(("rate", "duration", "length"), [(44100, 0.35, 15435), (22050, 0.0333, 734), (96000, 2e-5, 2)])
def test_the_length_is_the_rounded_product(clips, resampler, rate, duration, length):
    assert clips(1, rate=rate, duration=duration, resampler=resampler)[0][0].shape == (length,)


@pytest.mark.parametrize("resampler", ["fft", "soxr"])
@pytest.mark.parametrize("level", [0.0, 0.3])
def test_a_constant_window_gives_zeros_also_when_resampled(tmp_path, clips, level, resampler):
    sf.write(tmp_path / "flat.wav", np.full(RATE, level), RATE)
    clip, _ = clips(0.5, name="flat.wav", rate=11025, standardize=True, resampler=resampler)[0]
    assert torch.equal(clip, torch.zeros(5512))
    assert clips(0.5, name="flat.wav")[0][0].mean() == pytest.approx(level, abs=1e-4)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-30, 0), (1e30, 0), (1e-6, 0.9), (1e-7, 0.9), (0.01, 0.36), (0.1, 0.2)]
)
def test_any_finite_signal_is_standardised(tmp_path, clips, noise, scale, offset):
    sf.write(tmp_path / "odd.wav", noise * scale + offset, RATE, "FLOAT")
    clip = clips(1, name="odd.wav", standardize=True)[0][0].double()
    assert (clip.mean(), clip.std(correction=0)) == pytest.approx((0, 1), abs=1e-6)


def test_items_hold_the_index_and_label_of_a_dataframe(tmp_path, noise):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"fn": "noise.wav", "pos": [1, 2], "label": ["moan", None]}, index=[40, 7])
    dataset = ClipDataset(frame, str(tmp_path), RATE, 0.5, True)
    assert [item[1:] for item in dataset] == [(40, "moan"), (7, "")]
    waves, rows, labels = torch.utils.data.default_collate([dataset[torch.tensor(0)], dataset[-1]])
    assert (waves.shape, rows.tolist(), list(labels)) == ((2, 4000), [40, 7], ["moan", ""])
    with pytest.raises(IndexError, match="index 2 is out of range for the 2 rows of the DataFrame"):
        dataset[2]


def test_names_may_be_absolute_or_begin_with_the_roots_missing_slash(tmp_path, clips):
    for name in (str(tmp_path / "noise.wav"), "/noise.wav", ".\\noise.wav"):
        assert torch.equal(clips(1, name=name)[0][0], clips(1)[0][0])


def test_a_relative_root_survives_a_change_of_folder(tmp_path, noise, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = ClipDataset({"fn": ["noise.wav"], "pos": [1]}, "", RATE, 0.5)
    monkeypatch.chdir(tmp_path.parent)
    assert dataset[0][0].shape == (4000,)


@pytest.mark.parametrize(
    ("name", "position", "error", "message"),
    [
        ("gone.wav", 1, FileNotFoundError, r"the table, row 0: .*gone.wav: No such file"),
        ("noise.wav", 3.001, ValueError, r"row 0: position 3.001 s is past the end \(3.000 s\) of .*noise.wav"),
        ("noise.wav", -0.001, ValueError, r"row 0: position -0.001 s is before the start of .*noise.wav"),
        ("noise.wav", float("nan"), ValueError, "row 0: the position in noise.wav is blank or NaN"),
        ("noise.wav", float("inf"), ValueError, "row 0: the position in noise.wav is inf"),
        ("", 1, ValueError, "row 0: the file name is blank"),
    ],
)
def test_a_bad_row_raises_or_is_skipped_with_a_warning(clips, name, position, error, message):
    with pytest.raises(error, match=message):
        clips(position, name=name)[0]
    with pytest.warns(UserWarning, match=f"Skipping .*{message}"):
        assert clips(position, name=name, on_error="skip")[0] is None


def test_a_position_rounded_up_past_the_end_is_still_inside(clips, noise):
    np.testing.assert_array_equal(clips(3.0004)[0][0], noise[-4000:, 0])


def test_a_blank_position_is_reported_before_any_clip_is_read(tmp_path):
    (tmp_path / "t.csv").write_text("fn,pos\na.wav,1\n\nb.wav,\n")
    with pytest.raises(ValueError, match=r"t.csv, row 1 \(line 4\): the position in b.wav is blank"):
        ClipDataset(tmp_path / "t.csv", tmp_path, RATE, 1)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("table", 3, TypeError),
        ("audio_root", None, TypeError),
        ("audio_root", "no such folder", ValueError),
        ("sample_rate", 0, ValueError),
        ("sample_rate", 8000.5, TypeError),
        ("duration", 0, ValueError),
        ("duration", 1e-5, ValueError),
        ("duration", 3601, ValueError),
        ("with_label", "label", ValueError),
        ("channel", -1, ValueError),
        ("channel", "left", ValueError),
        ("standardize", None, ValueError),
        ("resampler", "linear", ValueError),
        ("on_error", "ignore", ValueError),
        ("recording", 1, TypeError),
        ("decimal", ";", ValueError),
    ],
)
def test_a_bad_argument_is_named(tmp_path, name, value, error):
    arguments = {"table": {"fn": [], "pos": []}, "audio_root": tmp_path, "sample_rate": RATE, "duration": 1}
    with pytest.raises(error, match=f"^{name} must"):
        ClipDataset(**{**arguments, name: value})


def test_too_many_samples_are_refused_before_any_is_allocated(tmp_path, clips):
    with pytest.raises(
        ValueError, match=r"at most 3600 seconds at 16000 Hz, got 48000\. If that counts samples, pass 3$"
    ):
        clips(1, rate=16000, duration=48000)
    with pytest.raises(ValueError, match=r"at most 699\.051 seconds at 384000 Hz"):
        clips(1, rate=384_000, duration=700)
    sf.write(tmp_path / "bat.wav", np.zeros(10), 384_000)
    with pytest.raises(ValueError, match=r"700 s of .*bat\.wav, at 384000 Hz, is over 268,435,456 samples"):
        clips(0, name="bat.wav", duration=700)[0]


def test_a_dataset_with_open_files_pickles(clips):
    dataset = clips(1, 2)
    first = dataset[1][0]
    assert torch.equal(pickle.loads(pickle.dumps(dataset))[1][0], first)


@pytest.mark.parametrize("method", [m for m in ("fork", "spawn") if m in torch.multiprocessing.get_all_start_methods()])
def test_workers_read_what_the_main_process_reads_after_it_opened_the_file(clips, method):
    dataset = clips(*np.linspace(0, 3, 400))
    expected = torch.stack([clip for clip, _ in dataset])
    workers = 2 if method == "fork" else 1
    loader = torch.utils.data.DataLoader(dataset, 100, num_workers=workers, multiprocessing_context=method)
    assert torch.equal(torch.cat([waves for waves, _ in loader]), expected)


def test_threads_share_a_dataset(clips):
    dataset = clips(*np.linspace(0, 3, 400))
    with ThreadPoolExecutor(4) as threads:
        items = list(threads.map(dataset.__getitem__, range(400)))
    assert all(torch.equal(clip, dataset[row][0]) for clip, row in items)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="lists open files through /proc")
def test_the_last_used_files_stay_open_up_to_one_bound_for_all_datasets(tmp_path, monkeypatch):
    def open_names():
        targets = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
        return sorted(int(os.path.basename(path)[:-4]) for path in targets if path.startswith(str(tmp_path)))

    monkeypatch.setattr(open_files, "_shared", type(open_files._shared)())
    for number in range(70):
        sf.write(tmp_path / f"{number}.wav", np.zeros(10), RATE)
    datasets = [ClipDataset({"fn": [f"{number}.wav"], "pos": [0]}, tmp_path, RATE, 0.01) for number in range(70)]
    for number in [*range(64), 0, *range(64, 70)]:
        datasets[number][0]
    assert open_names() == [0, *range(7, 70)]
    del datasets
    gc.collect()
    assert open_names() == []


def test_a_replaced_file_is_read_anew(tmp_path, clips, noise):
    dataset = clips(0)
    dataset[0]
    sf.write(tmp_path / "new.wav", noise[::-1], RATE, "FLOAT")
    os.replace(tmp_path / "new.wav", tmp_path / "noise.wav")
    np.testing.assert_array_equal(dataset[0][0], noise[::-1][:4000, 0])


def test_the_old_spelling_standardises_labels_and_skips(tmp_path, noise):
    table = {"fn": ["noise.wav", "gone.wav"], "pos": [1, 1], "label": ["a", "b"]}
    dataset = compat.Dataset(df=table, audiopath=str(tmp_path), sr=8e3, sampleDur=0.5, retType=True)
    clip, *rest = dataset[0]
    np.testing.assert_allclose(clip, compat.norm(noise[6000:10000, 0]), atol=1e-6)
    assert (rest, dataset.sr, dataset.sampleDur) == ([0, "a"], 8000, 0.5)
    assert len(compat.Dataset(table, tmp_path, RATE, 0.5)[0]) == 2
    with pytest.warns(UserWarning, match="gone.wav"):
        assert dataset[1] is None


def test_norm_keeps_the_type_and_gives_zeros_for_constants():
    assert compat.norm([[1, 1], [5, 5]]).tolist() == [[-1, -1], [1, 1]]
    assert compat.norm(np.full(7, 0.1)).tolist() == [0] * 7
    assert compat.norm(np.float32([1, 2])).dtype == np.float32
    assert compat.norm([]).shape == (0,)
    result = compat.norm(torch.tensor([2, 6], dtype=torch.bfloat16))
    assert (result.dtype, result.tolist()) == (torch.bfloat16, [-1, 1])


def test_the_real_table_gives_the_windows_of_the_full_decodes(shared_data):
    dataset = ClipDataset(shared_data / "tables/clips.csv", shared_data / "audio", 22050, 1, True, standardize=False)
    assert [label for _, _, label in dataset] == ["moan", "", "whup", "whistle", "", "speech", ""]
    humpback, robin = (sf.read(shared_data / "audio" / name)[0] for name in ("humpback.ogg", "robin.ogg"))
    for row, expected in enumerate([humpback[59535:81585], humpback[:22050], humpback[-22050:], robin[-22050:]]):
        np.testing.assert_allclose(dataset[row][0], expected, 0, 1e-6)  # two Vorbis decoders' rounding


def test_a_position_may_be_rounded_up_by_half_a_millisecond_and_no_more(clips, noise):
    np.testing.assert_array_equal(clips(3 + 0.0005)[0][0], noise[-4000:, 0])
    for position, side in [(np.nextafter(3 + 0.0005, 4), "past the end"), (-1e-9, "before the start")]:
        with pytest.raises(ValueError, match=side):
            clips(position)[0]


def test_the_warning_of_a_skipped_row_points_at_the_caller(clips):
    with pytest.warns(UserWarning, match="Skipping") as caught:
        clips(1, name="gone.wav", on_error="skip")[0]
    assert [warning.filename for warning in caught] == [__file__]
