import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from torch.nn.utils.rnn import pad_sequence

from audioref import collate, collate_1d, collate_2d, collate_skip_none
from audioref.collation._one_pass import pad_in_one_pass
from audioref.collation.padding import pad_rows


def pair(frames, value, samples=None, bands=2):
    return torch.full((samples or 2 * frames,), float(value)), torch.full((bands, frames), float(value))


def test_collate_puts_the_longest_first_and_pads_waves_with_zero_and_mels_with_minus_ten():
    waves, mels, wave_lengths, mel_lengths = collate([pair(1, 5), pair(2, 7)])
    assert waves.tolist() == [[7, 7, 7, 7], [5, 5, 0, 0]]
    assert mels.tolist() == [[[7, 7], [7, 7]], [[5, -10], [5, -10]]]
    assert (wave_lengths.tolist(), mel_lengths.tolist()) == ([4, 2], [2, 1])
    assert wave_lengths.dtype == mel_lengths.dtype == torch.int64
    assert waves.is_contiguous()
    assert mels.is_contiguous()


def test_collate_keeps_the_order_of_items_with_equal_frames_and_fits_the_longest_wave():
    waves, _, wave_lengths, _ = collate([pair(3, value, samples=value) for value in range(1, 41)])
    assert waves[:, 0].tolist() == wave_lengths.tolist() == list(range(1, 41))
    assert waves.shape == (40, 40)


def test_collate_drops_recordings_that_were_skipped():
    assert collate([None, pair(1, 5), None])[0].tolist() == [[5, 5]]
    assert collate([None, None]) is None


def test_the_mel_padding_is_a_setting():
    assert collate([pair(2, 1), pair(1, 1)], mel_pad=-1.5)[1][1, 0].tolist() == [1, -1.5]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "wave",
    [
        np.array([1.0, 2.0]),
        np.array([[1.0, 2.0]], dtype=np.float16),
        np.array([2.0, 1.0])[::-1],
        np.array([1.0, 2.0], dtype=">f4"),
        np.frombuffer(np.array([1.0, 2.0]).tobytes()),
        [1.0, 2.0],
    ],
)
def test_collate_takes_any_array_and_a_leading_axis_of_one_and_gives_float32(wave):
    waves, mels, _, _ = collate([(wave, np.ones((1, 3, 2)))])
    assert (waves.tolist(), mels.shape) == ([[1, 2]], (1, 3, 2))
    assert waves.dtype == mels.dtype == torch.float32


def test_a_mel_of_one_band_keeps_its_axis():
    assert collate([pair(3, 1, bands=1)])[1].shape == (1, 1, 3)


def test_a_batch_of_one_does_not_alias_its_item():
    item = pair(2, 1)
    for tensor in (*collate([item])[:2], collate_1d([item[0]]), collate_2d([item[1]])):
        tensor.zero_()
    assert item[0].all()
    assert item[1].all()


def test_gradients_reach_the_items():
    values = [torch.ones(size, requires_grad=True) for size in (1, 2)]
    (collate_1d(values) * torch.tensor([[1, 2], [3, 4]])).sum().backward()
    assert [value.grad.tolist() for value in values] == [[1], [3, 4]]


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ([], ValueError, "batch must hold at least one item"),
        ([None, {}], TypeError, "item 1 must be a (wave, mel) pair, got dict"),
        ([(1, 2, 3)], TypeError, "item 0 must be a (wave, mel) pair, got 3 fields"),
        ([pair(1, 1), pair(1, 1, bands=1)], ValueError, "the mel of item 1 has 1 bands, but that of item 0 has 2"),
        ([(torch.ones(2, 4), torch.ones(2, 2))], ValueError, "wave of item 0 must have shape (samples), got (2, 4)"),
        ([(torch.ones(4), torch.ones(2))], ValueError, "mel of item 0 must have shape (bands, frames), got (2,)"),
        ([("a.wav", torch.ones(2, 2))], TypeError, "wave of item 0 must be a tensor or an array of numbers, got str"),
        ([(np.ones(4, np.int16), torch.ones(2, 2))], TypeError, "the wave of item 0 is int16 PCM"),
        ([(np.ones(4), np.ones((2, 2), complex))], TypeError, "the mel of item 0 must be real"),
    ],
)
def test_collate_names_the_bad_item(batch, error, message):
    with pytest.raises(error, match=re.escape(message)):
        collate(batch)


def test_collate_refuses_padding_that_is_not_finite():
    with pytest.raises(ValueError, match="mel_pad must be finite"):
        collate([pair(1, 1)], mel_pad=float("nan"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[5, 0, 0], [6, 7, 8], [0, 0, 0]]),
        ({"pad_idx": -1}, [[5, -1, -1], [6, 7, 8], [-1, -1, -1]]),
        ({"left_pad": True}, [[0, 0, 5], [6, 7, 8], [0, 0, 0]]),
        ({"shift_right": True}, [[1, 0, 0], [1, 6, 7], [0, 0, 0]]),
        ({"shift_right": True, "left_pad": True, "shift_id": 9}, [[0, 0, 9], [9, 6, 7], [0, 0, 0]]),
        ({"max_len": 3}, [[5, 0, 0], [6, 7, 8], [0, 0, 0]]),
        ({"max_len": 4, "left_pad": True}, [[0, 0, 0, 5], [0, 6, 7, 8], [0, 0, 0, 0]]),
    ],
)
def test_collate_1d_pads_and_shifts(options, expected):
    values = [torch.tensor(value, dtype=torch.int64) for value in ([5], [6, 7, 8], [])]
    assert collate_1d(values, **options).tolist() == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[[1, 2], [0, 0]], [[3, 4], [5, 6]]]),
        ({"left_pad": True}, [[[0, 0], [1, 2]], [[3, 4], [5, 6]]]),
        ({"shift_right": True, "pad_idx": 9}, [[[9, 9], [9, 9]], [[9, 9], [3, 4]]]),
        ({"max_len": 3}, [[[1, 2], [0, 0], [0, 0]], [[3, 4], [5, 6], [0, 0]]]),
    ],
)
def test_collate_2d_pads_and_shifts_whole_frames(options, expected):
    assert collate_2d([np.array([[1, 2]]), np.array([[3, 4], [5, 6]])], **options).tolist() == expected


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float64, torch.complex64]
)
def test_padding_keeps_the_dtype_and_equals_pad_sequence(dtype):
    values = [torch.arange(3 * steps).reshape(steps, 3).to(dtype) for steps in (2, 5, 1)]
    batch = collate_2d(values, pad_idx=1)
    assert batch.dtype == dtype
    assert torch.equal(batch, pad_sequence(values, batch_first=True, padding_value=1))


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [(torch.uint8, 255), (torch.int64, 2**62 + 1), (torch.int8, -128.0), (torch.half, -65504), (torch.half, -np.inf)],
)
def test_padding_may_be_any_value_that_the_dtype_holds(dtype, fill):
    assert collate_1d([torch.ones(0, dtype=dtype)], fill, max_len=1).item() == fill


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        (torch.uint8, -1),
        (torch.uint8, 256),
        (torch.int64, 0.5),
        (torch.int64, np.nan),
        (torch.bool, 2),
        (torch.half, -1e9),
    ],
)
def test_a_fill_that_the_dtype_cannot_hold_is_refused(dtype, fill):
    with pytest.raises(ValueError, match=f"pad_idx must fit in {dtype}"):
        collate_1d([torch.ones(1, dtype=dtype)], fill)
    with pytest.raises(ValueError, match=f"shift_id must fit in {dtype}"):
        collate_1d([torch.ones(1, dtype=dtype)], shift_right=True, shift_id=fill)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: collate_1d([]), ValueError, "values must hold at least one sequence"),
        (lambda: collate_1d([[1], [1, 2]], max_len=1), ValueError, "max_len is 1, but values[1] has length 2"),
        (lambda: collate_1d([[1]], max_len=2.0), TypeError, "max_len must be an integer, got 2.0"),
        (lambda: collate_1d([[1]], pad_idx=None), TypeError, "pad_idx must be a number, got None"),
        (lambda: collate_1d([[1], [[1]]]), ValueError, "values[1] must be 1-D, got shape (1, 1)"),
        (lambda: collate_1d([[1], [0.5]]), TypeError, "values[1] is torch.float32, but values[0] is torch.int64"),
        (lambda: collate_2d([[[1, 2]], [[1]]]), ValueError, "values[1] has 1 channels, but values[0] has 2"),
    ],
)
def test_padding_names_the_bad_argument(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()


def test_collate_skip_none_stacks_what_is_left_in_order():
    clips, ids, labels = collate_skip_none([None, (np.ones(2), 4, "owl"), None, (np.zeros(2), 0, "")])
    assert (clips.tolist(), ids.tolist(), list(labels)) == ([[1, 1], [0, 0]], [4, 0], ["owl", ""])
    assert collate_skip_none([0, None, 3]).tolist() == [0, 3]


@pytest.mark.parametrize("batch", [[], [None, None]])
def test_collate_skip_none_gives_none_when_nothing_is_left(batch):
    assert collate_skip_none(batch) is None


@settings(deadline=None, derandomize=True, database=None)
@given(
    lengths=st.lists(st.integers(0, 5), min_size=1, max_size=4),
    step=st.sampled_from([(), (0,), (1,), (3,)]),
    dtype=st.sampled_from([torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64]),
    fill=st.sampled_from([0, -0.0, 1]),
    extra=st.integers(0, 2),
    left=st.booleans(),
    view=st.sampled_from([lambda row: row[::2], lambda row: row[len(row) // 2 :], lambda row: row[::2].clone().conj()]),
)
def test_padding_in_one_pass_equals_the_plain_version(lengths, step, dtype, fill, extra, left, view):
    drawn = dtype if dtype.is_complex else torch.float32
    rows = [view((9 * torch.rand(2 * length, *step, dtype=drawn)).to(dtype)) for length in lengths]
    fast, plain = (pad(rows, fill, max(lengths) + extra, left) for pad in (pad_in_one_pass, pad_rows))
    torch.testing.assert_close(fast, plain, rtol=0, atol=0, check_stride=True)
    assert str(fast.tolist()) == str(plain.tolist())  # the sign of zero


def collate_and_say_if_shared(items):
    batch = collate(items)
    return batch, batch[0].is_shared() and batch[1].is_shared()


def test_a_worker_collates_straight_into_shared_memory_with_the_same_values():
    items = [(torch.rand(frames * 4), torch.rand(3, frames)) for frames in (5, 9, 2)]
    ((batch, was_shared),) = torch.utils.data.DataLoader(items, 3, num_workers=1, collate_fn=collate_and_say_if_shared)
    expected, is_shared_here = collate_and_say_if_shared(items)
    torch.testing.assert_close(batch, expected, rtol=0, atol=0)
    assert was_shared
    assert not is_shared_here
