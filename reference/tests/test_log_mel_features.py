import copy
import inspect
import math
import pickle
import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st

from audioref import LogMel, compat
from audioref.features import blocked, definition, log_mel

SMALL = {"sample_rate": 8000, "n_fft": 64, "win_length": 48, "hop_length": 16, "n_mels": 6}
PLAIN_LOG = {"mean": 0, "std": 1}


def noise(*shape, dtype=torch.float64):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=dtype) * 2 - 1


def small(**changes):
    return LogMel(**SMALL | changes)


def by_numpy(front_end, wave, width, pad_mode="reflect"):
    """The power mel of ``small()``, with its padding and framing done independently."""
    window = np.pad(np.sin(np.pi * np.arange(48) / 48) ** 2, 8)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(wave.numpy(), width, pad_mode), 64)[::16]
    return torch.from_numpy(front_end.filters.numpy() @ (np.abs(np.fft.rfft(frames * window)) ** 2).T)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mel_scale": "slaney", "norm": "slaney"},
        {"f_min": 1500, "f_max": 7600, "mel_scale": "slaney"},
        {"power": 1},
    ],
)
def test_it_equals_torchaudio(options):
    torchaudio = pytest.importorskip("torchaudio")
    wave = noise(2, 3, 5000, dtype=torch.float32)
    mel = torchaudio.transforms.MelSpectrogram(24000, 2048, 1200, 300, n_mels=80, **options)(wave)
    torch.testing.assert_close(LogMel(24000, **options)(wave), (torch.log(1e-5 + mel) + 4) / 4, atol=5e-5, rtol=0)


@pytest.mark.parametrize(("n_fft", "win_length"), [(512, 400), (511, 300), (512, 301)])
def test_it_equals_librosa_in_decibels(n_fft, win_length):
    librosa = pytest.importorskip("librosa")
    wave = noise(3200).numpy() * np.linspace(0, 1, 3200)
    sizes = {"n_fft": n_fft, "win_length": win_length, "hop_length": 160, "n_mels": 40}
    mel = librosa.feature.melspectrogram(y=wave, sr=11025, fmin=300, dtype=np.float64, **sizes)
    options = {"mel_scale": "slaney", "norm": "slaney", "pad_mode": "constant", "f_min": 300}
    decibels = {"log_base": 10, "floor": 1e-4, "floor_mode": "clamp", "mean": 0, "std": 0.1}
    ours = LogMel(11025, **sizes, **options, **decibels)(wave)
    np.testing.assert_allclose(ours, librosa.power_to_db(mel, amin=1e-4, top_db=None), atol=1e-9)
    assert ours.min() == pytest.approx(-40)


def test_a_kilohertz_peaks_in_band_24_and_with_the_copied_filters_in_band_21():
    tone = torch.sin(2 * math.pi * 1000 * torch.arange(6000) / 24000)
    assert LogMel(24000)(tone)[:, 10].argmax() == 24
    assert LogMel(24000, filterbank_rate=16000)(tone)[:, 10].argmax() == 21


def test_preprocess_gives_float32_with_a_leading_axis_and_the_copied_filters():
    wave = noise(900)
    expected = LogMel(16000)(wave.float())[None]
    assert expected.shape == (1, 80, 4)
    torch.testing.assert_close(compat.preprocess(wave.numpy()), expected, atol=0, rtol=0)


def test_filters_are_triangles_between_edges_evenly_spaced_in_mel():
    # Slaney's scale is linear below 1 kHz: edges at 0, 250, 500, 750 Hz and bins every 125 Hz.
    options = {"n_mels": 2, "f_max": 750, "mel_scale": "slaney"}
    heights = torch.tensor([[0, 0.5, 1, 0.5, 0, 0, 0, 0], [0, 0, 0, 0.5, 1, 0.5, 0, 0]], dtype=torch.float64)
    torch.testing.assert_close(small(**options).filters[:, :8], heights)
    torch.testing.assert_close(small(**options, norm="slaney").filters[:, :8], heights / 250)


def test_changing_the_returned_filters_changes_nothing():
    front_end = small()
    front_end.filters.zero_()
    assert torch.equal(front_end.filters, small().filters)


@pytest.mark.parametrize("samples", [1, 2, 3, 16, 24, 25, 31, 32, 33, 64, 100])
@pytest.mark.parametrize("pad_mode", ["reflect", "constant"])
@pytest.mark.parametrize(("padding", "width"), [("center", 32), ("hifigan", 24), ("none", 0)])
def test_clips_of_any_length_are_padded_as_numpy_pads_them(samples, pad_mode, padding, width):
    front_end, wave = small(padding=padding, pad_mode=pad_mode, **PLAIN_LOG), noise(samples)
    frames = {"center": 1 + samples // 16, "hifigan": samples // 16, "none": max(samples // 16 - 3, 0)}[padding]
    assert front_end(wave).shape == (6, frames)
    assert front_end.num_frames(samples) == frames
    if frames:
        torch.testing.assert_close(front_end(wave), torch.log(1e-5 + by_numpy(front_end, wave, width, pad_mode)))


def test_silence_and_an_empty_clip_give_the_floor():
    torch.testing.assert_close(LogMel(24000)(torch.zeros(600)), torch.full((80, 3), -1.878231))
    torch.testing.assert_close(LogMel(24000)(torch.zeros(2, 0)), torch.full((2, 80, 1), -1.878231))
    assert LogMel(24000).num_frames(0) == 1
    assert LogMel(24000)(torch.zeros(0, 600)).shape == (0, 80, 3)


def test_magnitude_eps_is_added_under_the_root():
    front_end = small(power=1, magnitude_eps=0.25, floor_mode="clamp", **PLAIN_LOG)
    expected = torch.log(0.5 * front_end.filters.sum(1, keepdim=True))
    torch.testing.assert_close(front_end(torch.zeros(1, dtype=torch.float64)), expected)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    clips=st.integers(1, 5),
    samples=st.integers(1, 300),
    block=st.sampled_from([1, 64, 200, 640, 2**19]),
    power=st.sampled_from([1, 2, 0.6]),
    eps=st.sampled_from([0, 0.1]),
    n_mels=st.sampled_from([1, 6, 200]),
)
def test_the_blocked_path_equals_the_batched_one(clips, samples, block, power, eps, n_mels):
    front_end = small(power=power, magnitude_eps=eps, n_mels=n_mels, allow_empty_filters=True)
    wave, tracked = noise(clips, samples), noise(clips, samples).requires_grad_()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocked, "_BLOCK_SAMPLES", block)
        fast, fast_tracked = front_end(wave), front_end(tracked)
        patch.setattr(torch.jit, "is_tracing", lambda: True)
        patch.delattr(log_mel, "blocked_mel_spectrogram")
        plain = front_end(tracked)
    assert fast.is_contiguous()
    assert fast_tracked.is_contiguous()
    assert torch.equal(wave, noise(clips, samples))
    torch.testing.assert_close([fast, fast_tracked], [plain, plain])
    # A clip under half a window is mirrored into a periodic one, whose empty bins have no gradient at a power below 2.
    if eps or power == 2 or samples > SMALL["n_fft"] // 2:
        weights = noise(*plain.shape)
        torch.testing.assert_close(*(torch.autograd.grad(mel, tracked, weights) for mel in (fast_tracked, plain)))


@st.composite
def front_ends(draw):
    n_fft = draw(st.integers(2, 65))
    return LogMel(
        draw(st.sampled_from([8000, 22050])),
        n_fft,
        draw(st.integers(2, n_fft)),
        draw(st.integers(1, n_fft)),
        draw(st.integers(1, 9)),
        f_min=draw(st.sampled_from([0, 1200])),
        f_max=draw(st.sampled_from([None, 3000])),
        mel_scale=draw(st.sampled_from(["htk", "slaney"])),
        norm=draw(st.sampled_from([None, "slaney"])),
        power=draw(st.sampled_from([1, 2, 1.5])),
        magnitude_eps=draw(st.sampled_from([0, 0.1])),
        padding=draw(st.sampled_from(["center", "hifigan", "none"])),
        pad_mode=draw(st.sampled_from(["reflect", "constant"])),
        log_base=draw(st.sampled_from([math.e, 10])),
        floor=draw(st.sampled_from([1e-5, 0.5])),
        floor_mode=draw(st.sampled_from(["add", "clamp"])),
        mean=draw(st.sampled_from([0, -4])),
        std=draw(st.sampled_from([1, 0.1])),
        allow_empty_filters=True,
    )


def by_definition(front_end, wave):
    names = list(inspect.signature(definition.log_mel).parameters)[1:]
    return torch.from_numpy(definition.log_mel(wave.numpy(), **{name: getattr(front_end, name) for name in names}))


@pytest.mark.parametrize("path", ["in place", "with gradient", "batched"])
@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(front_end=front_ends(), lengths=st.lists(st.integers(0, 150), min_size=1, max_size=3), extra=st.integers(0, 40))
def test_every_path_equals_the_definition_alone_and_in_a_padded_batch(path, front_end, lengths, extra):
    waves = noise(len(lengths), max(lengths) + extra)
    for wave, length in zip(waves, lengths, strict=True):
        wave[length:] = math.nan
    expected = [by_definition(front_end, wave[:length]) for wave, length in zip(waves, lengths, strict=True)]
    waves.requires_grad_(path == "with gradient")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.jit, "is_tracing", lambda: path == "batched")
        alone = [front_end(wave[:length]) for wave, length in zip(waves, lengths, strict=True)]
        features, frames = front_end(waves, lengths)
    torch.testing.assert_close(alone, expected)
    assert frames.tolist() == [item.shape[1] for item in expected]
    for item, count, wanted in zip(features, frames, expected, strict=True):
        torch.testing.assert_close(item[:, :count], wanted)
        assert not item[:, count:].any()


@pytest.mark.parametrize("pad_mode", ["reflect", "constant"])
def test_channels_share_their_items_length_and_padding_gets_no_gradient(pad_mode):
    front_end, waves = small(pad_mode=pad_mode, power=1), noise(2, 3, 100)
    waves[1, :, 20:] = math.inf
    features, frames = front_end(waves.requires_grad_(), torch.tensor([100, 20], dtype=torch.int32))
    assert frames.tolist() == [7, 2]
    (batched,) = torch.autograd.grad(features.sum(), waves)
    (alone,) = torch.autograd.grad(front_end(waves[0]).sum() + front_end(waves[1, :, :20]).sum(), waves)
    torch.testing.assert_close(batched, alone)
    assert not batched[1, :, 20:].any()


@pytest.mark.parametrize("power", [1, 2])
def test_gradients_are_right_and_zero_on_silence(power):
    assert torch.autograd.gradcheck(small(power=power), noise(20).requires_grad_())
    assert torch.autograd.gradgradcheck(small(power=power), noise(20).requires_grad_())
    silence = torch.zeros(40, requires_grad=True)
    small(power=power)(silence).sum().backward()
    assert torch.equal(silence.grad, torch.zeros(40))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_gradients_for_each_clip_can_be_taken_with_torch_func():
    front_end, waves = small(), noise(3, 100).requires_grad_()
    each = torch.func.vmap(torch.func.grad(lambda wave: front_end(wave).sum()))(waves)
    torch.testing.assert_close(each, torch.autograd.grad(front_end(waves).sum(), waves)[0])


def test_use_in_inference_mode_does_not_spoil_a_later_backward_pass():
    with torch.inference_mode():
        front_end = small()
        front_end(noise(40).float())
    for dtype in torch.float32, torch.float64:
        wave = noise(40, dtype=dtype).requires_grad_()
        front_end(wave).sum().backward()
        assert wave.grad.abs().sum() > 0


def test_autocast_and_half_lose_no_precision():
    wave = noise(100).half()
    expected = small()(wave.float())
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(small().half()(wave), expected, atol=0, rtol=0)


@pytest.mark.parametrize(("dtype", "result"), [("f2", "f4"), (">f4", "f4"), ("f8", "f8")])
def test_it_takes_reversed_read_only_arrays(dtype, result):
    array = noise(100).numpy().astype(dtype)[::-1]
    array.flags.writeable = False
    torch.testing.assert_close(small()(array), small()(torch.from_numpy(array.astype(result))), atol=0, rtol=0)


def test_it_follows_its_input_to_another_device():
    assert small()(torch.zeros(2, 100, device="meta")).device.type == "meta"


def test_a_compiled_front_end_gives_the_same_values():
    compiled = torch.compile(small(), backend="eager")
    torch.testing.assert_close(compiled(noise(2, 100)), small()(noise(2, 100)))


def test_it_pickles_without_its_cache_and_adds_nothing_to_a_checkpoint():
    front_end = small()
    unused = len(pickle.dumps(front_end))
    expected = front_end(noise(100).float())
    assert len(pickle.dumps(front_end)) <= unused + 64  # storage keys are addresses, of varying length
    for clone in pickle.loads(pickle.dumps(front_end)), copy.deepcopy(front_end):
        assert torch.equal(clone(noise(100).float()), expected)
    assert front_end.state_dict() == {}
    assert repr(front_end) == "LogMel(sample_rate=8000, n_fft=64, win_length=48, hop_length=16, n_mels=6)"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sample_rate": 0}, "sample_rate must be at least 1, got 0"),
        ({"n_fft": 1}, "n_fft must be at least 2, got 1"),
        ({"win_length": 1}, "win_length must be at least 2, got 1"),
        ({"win_length": 65}, "win_length must be at most n_fft=64, got 65"),
        ({"hop_length": 0}, "hop_length must be at least 1, got 0"),
        (
            {"hop_length": 65, "padding": "hifigan"},
            "hop_length must be at most n_fft=64 with padding='hifigan', got 65",
        ),
        ({"n_mels": 0}, "n_mels must be at least 1, got 0"),
        ({"n_mels": 40}, "n_mels=40 is too many for n_fft=64: bands [0, 1,"),
        ({"filterbank_rate": 0}, "filterbank_rate must be at least 1, got 0"),
        ({"f_min": -1}, "f_min must be at least 0, got -1"),
        ({"f_min": 4000}, "f_min must be below f_max=4000.0, got 4000"),
        ({"f_max": 4001}, "f_max must be at most 4000.0, got 4001"),
        ({"mel_scale": "bark"}, "mel_scale must be one of 'htk', 'slaney', got 'bark'"),
        ({"norm": "l2"}, "norm must be one of None, 'slaney', got 'l2'"),
        ({"power": 0}, "power must be above 0, got 0"),
        ({"magnitude_eps": -1}, "magnitude_eps must be at least 0, got -1"),
        ({"padding": "same"}, "padding must be one of 'center', 'hifigan', 'none', got 'same'"),
        ({"pad_mode": "edge"}, "pad_mode must be one of 'reflect', 'constant', got 'edge'"),
        ({"log_base": 1}, "log_base must be above 1, got 1"),
        ({"floor": 1e-60}, "floor must be at least 1.17"),
        ({"floor_mode": "max"}, "floor_mode must be one of 'add', 'clamp', got 'max'"),
        ({"mean": math.nan}, "mean must be finite, got nan"),
        ({"std": 0}, "std must be above 0, got 0"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        small(**changes)


def test_settings_at_their_limits_are_accepted():
    assert small(win_length=64, hop_length=64, padding="hifigan", f_max=4000)(noise(128)).shape == (6, 2)
    assert LogMel(1, 2, 2, 1, 1, allow_empty_filters=True)(noise(3)).shape == (1, 4)


@pytest.mark.parametrize(
    ("wave", "error", "message"),
    [
        ([0.0], TypeError, "a tensor or a NumPy array, got list"),
        (np.zeros(9, np.int16), TypeError, "must hold floats.*got int16"),
        (torch.zeros(9, dtype=torch.complex64), TypeError, "must hold floats.*got torch.complex64"),
        (torch.tensor(0.0), ValueError, "got a scalar"),
    ],
)
def test_a_bad_wave_is_named(wave, error, message):
    with pytest.raises(error, match=message):
        small()(wave)


@pytest.mark.parametrize("power", [0.5, 1, 1.5, 2, 2.5, 3, 4])
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_any_power_is_that_power_of_the_magnitude(power, needs_gradient):
    front_end, wave = small(power=power, floor_mode="clamp", **PLAIN_LOG), noise(200)
    window = np.pad(np.sin(np.pi * np.arange(48) / 48) ** 2, 8)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(wave.numpy(), 32, "reflect"), 64)[::16]
    expected = np.log(front_end.filters.numpy() @ (np.abs(np.fft.rfft(frames * window)) ** power).T)
    np.testing.assert_allclose(front_end(wave.requires_grad_(needs_gradient)).detach(), expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(1, 4000), (30, 4000), (30, 200), (100, 40)])
def test_no_spectrum_outgrows_a_block(shape, monkeypatch):
    sizes, rfft = [], torch.fft.rfft
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(blocked, "_BLOCK_SAMPLES", 64 * 50)
    monkeypatch.setattr(torch.fft, "rfft", lambda frames: sizes.append((out := rfft(frames)).numel()) or out)
    small()(noise(*shape))
    assert 25 * 33 < max(sizes) <= 50 * 33
