import math
import pickle
import re

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings, strategies as st

from audioref import MelLoss, MultiResolutionSTFTLoss

SMALL = MelLoss(8000, 64, 48, 16, 6), MultiResolutionSTFTLoss([64, 33], [16, 7], [47, 20])
each_loss = pytest.mark.parametrize("loss", SMALL, ids=["mel", "stft"])


def pair(*shape, dtype=torch.float64):
    return torch.randn((2, *shape), generator=torch.Generator().manual_seed(0), dtype=dtype).unbind()


def stft(wave, n_fft, hop, win_length, **options):
    window = torch.hann_window(win_length, dtype=wave.dtype)
    return torch.stft(wave, n_fft, hop, win_length, window, return_complex=True, **options)


def assert_same_value_and_gradient(actual, expected, estimate):
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual, estimate), torch.autograd.grad(expected, estimate))


def test_the_mel_loss_is_hifi_gans():
    librosa = pytest.importorskip("librosa")
    filters = torch.from_numpy(librosa.filters.mel(sr=22050, n_fft=1024, n_mels=80, dtype=float))

    def log_mel(wave):
        spectrum = stft(F.pad(wave, (384, 384), "reflect"), 1024, 256, 1024, center=False)
        return (filters @ (spectrum.abs() ** 2 + 1e-9).sqrt()).clamp(min=1e-5).log()

    estimate, target = (wave * torch.logspace(-7, 0, 4000) for wave in pair(2, 4000))
    estimate.requires_grad_()
    assert_same_value_and_gradient(MelLoss()(estimate, target), F.l1_loss(log_mel(estimate), log_mel(target)), estimate)


@pytest.mark.parametrize(
    ("loss", "resolutions", "weights", "eps"),
    [
        (MultiResolutionSTFTLoss(), [(1024, 120, 600), (2048, 240, 1200), (512, 50, 240)], (1, 1), 1e-8),
        (
            MultiResolutionSTFTLoss([64, 33], [16, 8], [47, 20], convergence_weight=2, magnitude_weight=0.5, eps=1e-3),
            [(64, 16, 47), (33, 8, 20)],
            (2, 0.5),
            1e-3,
        ),
    ],
)
def test_the_stft_loss_is_parallel_wavegans(loss, resolutions, weights, eps):
    estimate, target = (wave * torch.logspace(-7, 0, 4000) for wave in pair(4000))
    estimate.requires_grad_()
    total = 0
    for sizes in resolutions:
        x, y = (stft(wave, *sizes).abs().clamp(min=eps**0.5) for wave in (estimate, target))
        total += weights[0] * (y - x).norm() / y.norm() + weights[1] * F.l1_loss(x.log(), y.log())
    assert_same_value_and_gradient(loss(estimate, target), total / len(resolutions), estimate)


@each_loss
def test_quiet_items_and_channels_count_as_much_as_loud_ones(loss):
    estimate, target = pair(2, 2, 200)
    target = target * torch.tensor([[1], [0.01]])
    alone = [loss(x, y) for x, y in zip(estimate.flatten(0, 1), target.flatten(0, 1), strict=True)]
    torch.testing.assert_close(loss(estimate, target), sum(alone) / 4)


@each_loss
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(lengths=st.lists(st.integers(16, 150), min_size=1, max_size=3), extra=st.integers(0, 40))
def test_a_padded_batch_gives_the_mean_of_its_items_alone_without_the_empty_ones(loss, lengths, extra):
    estimate, target = (wave.clone() for wave in pair(len(lengths) + 1, 2, max(lengths) + extra))
    for row, length in enumerate([*lengths, 0]):
        estimate[row, :, length:], target[row, :, length:] = math.nan, math.inf
    estimate.requires_grad_()
    alone = [loss(estimate[row, :, :length], target[row, :, :length]) for row, length in enumerate(lengths)]
    assert_same_value_and_gradient(loss(estimate, target, [*lengths, 0]), sum(alone) / len(alone), estimate)


@pytest.mark.parametrize("loss", [MelLoss(), MultiResolutionSTFTLoss()], ids=["mel", "stft"])
@pytest.mark.parametrize("lengths", [None, [3000, 700], [0, 0]])
@pytest.mark.parametrize("level", [0, 1])
def test_the_loss_and_its_gradient_are_zero_at_the_target(loss, lengths, level):
    target = pair(2, 3000, dtype=torch.float32)[0] * level
    estimate = target.clone().requires_grad_()
    value = loss(estimate, target, lengths)
    value.backward()
    assert value == 0
    assert not estimate.grad.any()


@each_loss
@pytest.mark.parametrize("levels", [(0, 1), (1, 0), (1e-30, 1), (32768, 0)])
def test_silence_on_either_side_is_finite(loss, levels):
    waves = [
        (wave * level).requires_grad_() for wave, level in zip(pair(2, 200, dtype=torch.float32), levels, strict=True)
    ]
    value = loss(*waves)
    assert 0 < value < math.inf
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(value, waves))


@pytest.mark.parametrize("level", [0, 1e-5, 1e-3])
def test_a_silent_target_does_not_take_over_the_stft_loss(level):
    estimate, target = (0.1 * wave for wave in pair(16, 4096, dtype=torch.float32))
    loss, quiet = MultiResolutionSTFTLoss(), torch.cat([target[:1] * level, target[1:]])
    usual, with_quiet = loss(estimate.requires_grad_(), target), loss(estimate, quiet)
    assert usual < with_quiet < 3 * usual
    (gradient,) = torch.autograd.grad(with_quiet, estimate)
    assert gradient[0].norm() < 2 * gradient[1:].norm(dim=1).max()
    assert (gradient[0] * estimate[0]).sum() > 0  # A step makes the estimate quieter.


@pytest.mark.parametrize(("gain", "expected"), [(3, 2), (11, 10), (21, 15), (1001, 19.9)])
def test_spectral_convergence_levels_off_above_ten(gain, expected):
    target = pair(4096)[0]
    assert MultiResolutionSTFTLoss(magnitude_weight=0)(gain * target, target).item() == pytest.approx(expected)


@each_loss
def test_nan_in_real_samples_shows(loss):
    estimate, target = pair(2, 200)
    estimate[1, 50] = math.nan
    assert loss(estimate, target).isnan()
    assert loss(estimate, target, [200, 100]).isnan()


@each_loss
def test_autocast_half_and_pickling_change_nothing(loss):
    estimate, target = pair(2, 200, dtype=torch.float32)
    expected = loss(estimate.bfloat16().float(), target)
    with torch.autocast("cpu", torch.bfloat16):
        actual = pickle.loads(pickle.dumps(loss)).half()(estimate.bfloat16(), target)
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
    assert loss(estimate, target.double()).dtype == torch.float64
    assert loss.state_dict() == {}


@each_loss
@pytest.mark.parametrize(
    ("estimate", "target", "error", "message"),
    [
        (torch.zeros(2, 1, 99), torch.zeros(2, 99), ValueError, "one shape, got (2, 1, 99) and (2, 99)"),
        (torch.zeros(0, 99), torch.zeros(0, 99), ValueError, "hold no samples"),
        (torch.zeros(99), torch.zeros(99, device="meta"), ValueError, "estimate is on cpu, but target is on meta"),
        (torch.zeros(99), torch.zeros(99, dtype=torch.int16), TypeError, "target must hold floats"),
    ],
)
def test_bad_waves_are_named(loss, estimate, target, error, message):
    with pytest.raises(error, match=re.escape(message)):
        loss(estimate, target)


def test_the_mel_loss_leaves_out_an_item_without_frames_and_refuses_such_a_batch():
    loss, (estimate, target) = SMALL[0], pair(2, 100)
    torch.testing.assert_close(loss(estimate, target, [100, 15]), loss(estimate[0], target[0]))
    with pytest.raises(ValueError, match="waves of 15 samples are too short"):
        loss(*pair(2, 15))
    assert MelLoss(padding="center")(*pair(2, 15)) > 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fft_sizes": 1024}, TypeError, "fft_sizes must be a sequence"),
        ({"fft_sizes": [1024]}, ValueError, "each resolution needs one of each size, got fft_sizes=(1024,)"),
        ({"fft_sizes": [], "hop_sizes": [], "win_lengths": []}, ValueError, "each resolution needs"),
        ({"fft_sizes": [512, 1024, 2048]}, ValueError, "win_lengths must be at most fft_sizes"),
        ({"hop_sizes": [1, 0, 1]}, ValueError, "hop_sizes must be at least 1, got 0"),
        ({"magnitude_weight": -1}, ValueError, "magnitude_weight must be at least 0"),
        ({"eps": 0}, ValueError, "eps must be at least"),
    ],
)
def test_a_bad_setting_is_named(options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        MultiResolutionSTFTLoss(**options)
