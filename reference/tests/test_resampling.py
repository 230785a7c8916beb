import numpy as np
import pytest
import torch

from audioref import resample

METHODS = ["fft", "soxr"]


def tone(frequency, rate):
    """A second that fades in and out, so that neither method's view of the ends matters."""
    time = np.arange(rate) / rate
    return (np.sin(np.pi * time) ** 2 * np.sin(2 * np.pi * frequency * time)).astype(np.float32)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("count", "source", "target", "length"),
    [(12499, 12499, 15001, 15001), (5, 16000, 8000, 2), (7, 16000, 8000, 4), (1, 48000, 8000, 1), (0, 8000, 16000, 0)],
)
def test_the_length_is_the_exact_ratio_rounded(method, count, source, target, length):
    assert resample(np.ones(count, np.float32), source, target, method).shape == (length,)


@pytest.mark.parametrize("method", METHODS)
def test_a_tone_keeps_its_pitch_level_and_phase_and_one_above_nyquist_is_removed(method):
    np.testing.assert_allclose(resample(tone(1000, 44100), 44100, 16000, method), tone(1000, 16000), atol=1e-4)
    np.testing.assert_allclose(resample(tone(9000, 44100), 44100, 16000, method), 0, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_each_row_of_a_tensor_is_resampled_alone_and_keeps_its_dtype(method, dtype):
    waves = torch.randn(300, 3, 2, generator=torch.Generator().manual_seed(0)).to(dtype).permute(2, 1, 0)
    result = resample(waves, 3, 2, method=method)
    assert (result.shape, result.dtype) == ((2, 3, 200), dtype)
    assert torch.equal(result[1, 2], resample(waves[1, 2].contiguous(), 3, 2, method))


def test_the_same_rate_gives_a_copy():
    wave = tone(440, 8000)
    result = resample(wave, 8000, 8000)
    assert np.array_equal(result, wave)
    assert not np.shares_memory(result, wave)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([0.0], 1, 2), TypeError, "array or a tensor, got list"),
        ((torch.zeros(4, dtype=torch.int16), 1, 2), TypeError, "floating-point samples, got int16"),
        ((np.array(1.0), 1, 2), ValueError, "got a scalar"),
        ((torch.zeros(4, requires_grad=True), 1, 2), ValueError, "passes no gradient"),
        ((np.zeros(4), 0, 2), ValueError, "source_rate must be at least 1"),
        ((np.zeros(4), 1, 2.5), TypeError, "target_rate must be an integer"),
        ((np.zeros(4), 1, 2, "sinc"), ValueError, "method must be one of"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        resample(*arguments)


def test_a_long_fft_of_awkward_length_warns_and_names_the_remedy():
    with pytest.warns(UserWarning, match='resampler="soxr"'):
        resample(np.zeros(13 * 2**19, np.float32), 64000, 8000, "fft")


def test_by_default_a_loud_end_leaves_a_silent_start_silent():
    wave = np.concatenate([np.zeros(4410), np.full(4410, 0.9)])
    assert np.abs(resample(wave, 44100, 16000)[:1000]).max() < 1e-6
