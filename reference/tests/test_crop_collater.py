import pickle
import re

import pytest
import torch
from torch.utils.data import DataLoader

from audioref import CropCollater

HOP = 3


def item(frames, name="a", **changes):
    """Every value is its own position."""
    steps = torch.arange(frames)
    mel = torch.stack([steps, -steps], dim=1).double()
    wav = torch.arange(frames * HOP).double().numpy()
    return {"item_name": name, "wav": wav, "mel": mel, "pitch": steps.int(), "f0": steps + 0.5, **changes}


def starts(batch):
    return batch["pitches"][:, 0].tolist()


def test_every_field_is_cut_at_the_same_frame_and_every_start_is_drawn():
    batch = CropCollater(2, HOP)([item(4)] * 40)
    assert set(starts(batch)) == {0, 1, 2}
    for row, start in enumerate(starts(batch)):
        assert batch["wavs"][row].tolist() == [list(range(start * HOP, (start + 2) * HOP))]
        assert batch["mels"][row].tolist() == [[start, start + 1], [-start, -start - 1]]
        assert batch["f0"][row].tolist() == [start + 0.5, start + 1.5]
    assert batch["lengths"].tolist() == [2] * 40


@pytest.mark.parametrize("frames", [2, 3, 5])
def test_the_last_start_is_drawn_at_any_length(frames):
    assert set(starts(CropCollater(2, HOP)([item(frames)] * 60))) == set(range(frames - 1))


def test_the_batch_has_fixed_dtypes_and_is_contiguous():
    batch = CropCollater(2, HOP)([item(4), item(5, "b")])
    assert batch.pop("item_name") == ["a", "b"]
    assert {key: (tuple(value.shape), value.dtype) for key, value in batch.items()} == {
        "z": ((2, 1, 6), torch.float32),
        "wavs": ((2, 1, 6), torch.float32),
        "mels": ((2, 2, 2), torch.float32),
        "pitches": ((2, 2), torch.int64),
        "f0": ((2, 2), torch.float32),
        "lengths": ((2,), torch.int64),
    }
    assert all(value.is_contiguous() for value in batch.values())


def test_an_item_that_fits_exactly_stays_and_a_shorter_one_leaves_with_its_name():
    with pytest.warns(UserWarning, match="left out 'short': it has 2 frames, a crop 3"):
        batch = CropCollater(3, HOP, short_items="drop")([item(2, "short"), item(3, "exact")])
    assert (batch["item_name"], batch["pitches"].tolist()) == (["exact"], [[0, 1, 2]])


def test_by_default_a_short_item_is_padded_to_a_crop():
    batch = CropCollater(3, HOP)([item(2, "short")])
    assert (batch["item_name"], batch["lengths"].tolist()) == (["short"], [2])
    assert batch["mels"].tolist() == [[[0, 1, -10], [0, -1, -10]]]
    assert batch["wavs"].tolist() == [[[0, 1, 2, 3, 4, 5, 0, 0, 0]]]


def test_no_items_give_an_empty_dict():
    assert CropCollater(3, HOP)([]) == {}
    with pytest.warns(UserWarning, match="left out"):
        assert CropCollater(3, HOP, short_items="drop")([item(1)]) == {}


def test_whole_items_keep_their_last_frame_and_their_order():
    batch = CropCollater(None, HOP)([item(1), item(2)])
    assert batch["mels"].tolist() == [[[0, -10], [0, -10]], [[0, 1], [0, -1]]]
    assert batch["wavs"].tolist() == [[[0, 1, 2, 0, 0, 0]], [[0, 1, 2, 3, 4, 5]]]
    assert (batch["pitches"].tolist(), batch["f0"].tolist()) == ([[0, 0], [0, 1]], [[0.5, 0], [0.5, 1.5]])
    assert batch["lengths"].tolist() == [1, 2]
    assert CropCollater(None, HOP, mel_pad=-4)([item(1), item(2)])["mels"][0, 0].tolist() == [0, -4]


def test_pitch_and_f0_are_each_optional():
    assert {"pitches", "f0"} & CropCollater(1, HOP)([item(2, pitch=None)]).keys() == {"f0"}
    bare = {key: item(2)[key] for key in ("item_name", "wav", "mel")}
    assert CropCollater(1, HOP)([bare]).keys() == {"z", "wavs", "mels", "item_name", "lengths"}


def test_the_seed_decides_crops_and_noise_and_each_call_draws_anew():
    items = [item(1000)] * 4
    before = torch.get_rng_state()
    collater = CropCollater(2, HOP)
    first, second = collater(items), collater(items)
    again, other = CropCollater(2, HOP, seed=0)(items), CropCollater(2, HOP, seed=1)(items)
    assert starts(first) == starts(again)
    assert torch.equal(first["z"], again["z"])
    for different in (second, other):
        assert starts(first) != starts(different)
        assert not torch.equal(first["z"], different["z"])
    assert torch.equal(torch.get_rng_state(), before)


def test_ranks_with_other_items_draw_other_crops():
    assert starts(CropCollater(2, HOP)([item(1000, "a")] * 4)) != starts(CropCollater(2, HOP)([item(1000, "b")] * 4))


def test_a_pickled_copy_goes_on_where_the_collater_stood_and_a_failed_call_moves_nothing():
    collater, items = CropCollater(2, HOP, seed=5), [item(1000)] * 4
    collater(items)
    copy = pickle.loads(pickle.dumps(collater))
    with pytest.raises(ValueError, match="misaligned"):
        collater([item(4), item(4, f0=torch.ones(3))])
    assert starts(copy(items)) == starts(collater(items))
    assert repr(copy) == "CropCollater(2, 3, seed=5, mel_pad=-10.0, short_items='pad')"


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_and_epochs_of_a_plain_dataloader_do_not_repeat_one_another():
    loader = DataLoader([item(1000)] * 16, batch_size=4, num_workers=2, collate_fn=CropCollater(2, HOP))
    assert len({tuple(starts(batch)) for _ in range(2) for batch in loader}) == 8


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (item(4, "b", wav=torch.ones(11)), ValueError, "('b') is misaligned: 4 frames at hop_size 3 need 12 samples"),
        (item(4, "b", wav=torch.ones(13)), ValueError, "but its wav has 13"),
        (item(4, "b", mel=torch.ones(2, 4)), ValueError, "the mel seems to be (bands, frames)"),
        (item(4, "b", f0=torch.ones(3)), ValueError, "item 1 ('b') is misaligned: its mel has 4 frames, its f0 3"),
        (item(4, "b", pitch=torch.ones(5)), ValueError, "its mel has 4 frames, its pitch 5"),
        (item(4, "b", mel=torch.ones(4, 1)), ValueError, "'b' has 1 bands, but 'a' has 2"),
        (item(4, "b", mel=torch.ones(4, 3)), ValueError, "'b' has 3 bands, but 'a' has 2"),
        (item(4, "b", f0=None), ValueError, "'a' has 'f0' and 'b' doesn't"),
        ({"item_name": "b"}, ValueError, "item 1 has no 'wav'; its keys are ['item_name']"),
        (None, TypeError, "item 1 must be a dict, got NoneType"),
    ],
)
def test_a_bad_item_is_named(bad, error, message):
    with pytest.raises(error, match=re.escape(message)):
        CropCollater(2, HOP)([item(4), bad])


@pytest.mark.parametrize(
    ("name", "value"), [("max_frames", 0), ("max_frames", 2.0), ("hop_size", 0), ("seed", None), ("mel_pad", "x")]
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=f"{name} must .* got {value!r}"):
        CropCollater(**{"max_frames": 1, "hop_size": 1, name: value})
