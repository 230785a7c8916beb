import pickle
import re

import numpy as np
import pytest
import torch

from audioref import IndexedDatasetBuilder, VocoderDataset, build_dataloader, collate_skip_none, compat

HOP = 4


def write_store(folder, lengths, prefix="train", **changes):
    builder = IndexedDatasetBuilder(folder / prefix)
    for index, frames in enumerate(lengths):
        fields = {
            "item_name": f"clip{index}",
            "mel": np.full((frames, 2), index, np.float64),
            "wav": np.arange(frames * HOP, dtype=np.float16),
            "pitch": np.arange(frames, dtype=np.int32),
            "f0": np.ones(frames),
        }
        builder.add_item({**fields, **changes})
    builder.finalize()
    np.save(folder / f"{prefix}_lengths.npy", lengths)


def test_short_items_are_left_out_and_counted_and_ids_are_the_stores(tmp_path, caplog):
    write_store(tmp_path, [2, 3, 1, 9])
    dataset = VocoderDataset(tmp_path, "train", 3 * HOP + 3, HOP)
    assert (dataset.sizes, len(dataset)) == ([3, 9], 2)
    assert [(item["id"], item["item_name"]) for item in dataset] == [(1, "clip1"), (3, "clip3")]
    assert dataset[-2]["id"] == 1
    assert caplog.messages == [f"{tmp_path / 'train'}: left out 2 of 4 items, shorter than 3 frames"]
    assert dataset.collater(list(dataset))["wavs"].shape == (2, 1, 3 * HOP)
    for index in (2, -3):
        with pytest.raises(IndexError, match=f"index {index} is outside the 2 items"):
            dataset[index]


def test_pitch_is_int64_and_the_rest_float32_also_after_pickling(tmp_path):
    write_store(tmp_path, [2])
    item = pickle.loads(pickle.dumps(VocoderDataset(str(tmp_path), "train", HOP, HOP)))[0]
    assert item.keys() == {"id", "item_name", "mel", "wav", "pitch", "f0"}
    assert [item[key].dtype for key in ("mel", "wav", "f0", "pitch")] == [torch.float32] * 3 + [torch.int64]
    assert item["wav"].tolist() == list(range(8))


def test_a_store_may_lack_pitch_and_f0(tmp_path):
    write_store(tmp_path, [2], pitch=None, f0=None)
    assert VocoderDataset(tmp_path, "train", HOP, HOP)[0].keys() == {"id", "item_name", "mel", "wav"}


@pytest.mark.parametrize("max_samples", [0, 3 * HOP])
def test_the_test_set_keeps_every_item_whole(tmp_path, caplog, max_samples):
    write_store(tmp_path, [1, 9], prefix="test")
    dataset = VocoderDataset(tmp_path, "test", max_samples, HOP)
    assert dataset.collater(list(dataset))["lengths"].tolist() == [1, 9]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([3], "train_lengths.npy has 1 lengths, but the store .*train has 2 items"),
        ([3, 5], r"item 1 of .*train \('clip1'\) has 4 frames, but .*train_lengths.npy says 5"),
        ([3, -4], "train_lengths.npy gives item 1 a length of -4"),
        ([3, 4.5], "gives item 1 a length of 4.5"),
        ([np.inf, 4], "gives item 0 a length of inf"),
        ([[3, 4]], r"train_lengths.npy must hold one frame count an item, got int64 of shape \(1, 2\)"),
        (["3", "4"], "must hold one frame count an item"),
        (np.array([3, None]), "train_lengths.npy is not a NumPy array of frame counts"),
    ],
)
def test_a_lengths_file_that_disagrees_is_named(tmp_path, lengths, message):
    write_store(tmp_path, [3, 4])
    np.save(tmp_path / "train_lengths.npy", lengths)
    with pytest.raises(ValueError, match=message):
        VocoderDataset(tmp_path, "train", HOP, HOP)[1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"not an array",
        lambda data: data[:-1],
        lambda data: data.replace(b"(2,), }" + b" " * 12, b"(2000000000000,), }"),
        lambda data: data.replace(b"(2,), }", b"(2,    "),
    ],
)
def test_a_damaged_lengths_file_is_named_and_its_header_sizes_nothing(tmp_path, damage):
    write_store(tmp_path, [3, 4])
    path = tmp_path / "train_lengths.npy"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=re.escape(f"{path} is not a NumPy array")):
        VocoderDataset(tmp_path, "train", HOP, HOP)


def test_a_missing_lengths_file_and_a_wrong_hop_size_are_named(tmp_path):
    write_store(tmp_path, [3])
    with pytest.raises(ValueError, match=r"item 0 of .*train \('clip0'\) is misaligned: 3 frames at hop_size 5"):
        VocoderDataset(tmp_path, "train", 5, 5)[0]
    (tmp_path / "train_lengths.npy").unlink()
    with pytest.raises(FileNotFoundError, match=r"train_lengths\.npy"):
        VocoderDataset(tmp_path, "train", HOP, HOP)


def test_only_a_trusted_store_may_hold_objects(tmp_path):
    write_store(tmp_path, [3], source=tmp_path)
    assert VocoderDataset(tmp_path, "train", HOP, HOP, trusted=True)[0]["id"] == 0
    with pytest.raises((ValueError, pickle.UnpicklingError), match="pathlib"):
        VocoderDataset(tmp_path, "train", HOP, HOP)[0]


@pytest.mark.parametrize(("name", "value"), [("data_dir", None), ("prefix", 1), ("max_samples", 3), ("hop_size", 0)])
def test_a_bad_argument_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=f"{name} must .* got {value}"):
        VocoderDataset(**{"data_dir": ".", "prefix": "train", "max_samples": 4, "hop_size": 4, name: value})


def test_a_spawned_worker_resumes_with_the_crops_and_noise_of_a_run_without_workers(tmp_path):
    write_store(tmp_path, [50] * 6)
    dataset = VocoderDataset(tmp_path, "train", 2 * HOP, HOP)
    unbroken = build_dataloader(dataset, batch_size=2)
    batches = iter(unbroken)
    next(batches)
    resumed = build_dataloader(dataset, batch_size=2, num_workers=1, multiprocessing_context="spawn")
    resumed.load_state_dict(unbroken.state_dict())
    got, expected = ([(b["item_name"], b["wavs"].tolist(), b["z"].tolist()) for b in run] for run in (resumed, batches))
    assert len(got) == 2
    assert got == expected


def test_the_old_spellings_take_hparams(tmp_path):
    write_store(tmp_path, [1] + [3] * 20)
    hparams = {"binary_data_dir": str(tmp_path), "max_samples": 2 * HOP, "hop_size": HOP}
    plain = compat.VocoderDataset("train", hparams=hparams)
    assert plain.ordered_indices().tolist() == list(range(20))
    assert (plain.collater.max_frames, plain.collater.seed, plain.hparams) == (2, 0, hparams)
    shuffled = compat.VocoderDataset("train", True, hparams={**hparams, "seed": 7})
    first, second = shuffled.ordered_indices().tolist(), shuffled.ordered_indices().tolist()
    assert sorted(first) == list(range(20))
    assert first != second
    assert shuffled.collater.seed == 7
    assert compat.collate_fn is collate_skip_none
    with pytest.raises(ValueError, match="hparams lacks binary_data_dir, hop_size"):
        compat.VocoderDataset("train", hparams={"max_samples": 1})


@pytest.mark.parametrize("store", ["indexed", "chunked"])
def test_three_items_of_the_real_stores_are_long_enough(shared_data, store):
    dataset = VocoderDataset(shared_data / "stores" / store, "train", 20480, 256)
    assert dataset.sizes == [120, 80, 100]
    assert [item["mel"].double().sum().item() for item in dataset] == pytest.approx(
        [-22803.4, -17833.6, -18949.8], abs=0.1
    )
    (batch,) = build_dataloader(dataset, batch_size=3, shuffle=False)
    assert (batch["item_name"], batch["wavs"].shape) == (["speech_0", "speech_1", "speech_3"], (3, 1, 20480))


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32])
def test_an_item_without_frames_is_left_out_like_any_short_one(tmp_path, dtype):
    write_store(tmp_path, [0, 1])
    np.save(tmp_path / "train_lengths.npy", np.array([0, 1], dtype))
    assert [item["id"] for item in VocoderDataset(tmp_path, "train", HOP, HOP)] == [1]
    np.save(tmp_path / "train_lengths.npy", [-1, 1])
    with pytest.raises(ValueError, match="gives item 0 a length of -1"):
        VocoderDataset(tmp_path, "train", HOP, HOP)
