import math
import re

import numpy as np
import pytest
import torch

from audioref import LogMel, MelLoss, MultiResolutionSTFTLoss, mask_spans, mix_at_snr, standardize

front_end, mel_loss = LogMel(8000, 64, 48, 16, 6), MelLoss(8000, 64, 48, 16, 6)
stft_loss = MultiResolutionSTFTLoss([64], [16], [48])
takes_lengths = pytest.mark.parametrize(
    "part",
    [
        pytest.param(lambda x, lengths: front_end(x, lengths)[0], id="LogMel"),
        pytest.param(standardize, id="standardize"),
        pytest.param(lambda x, lengths: mel_loss(x, x.cos(), lengths), id="MelLoss"),
        pytest.param(lambda x, lengths: stft_loss(x, x.cos(), lengths), id="MultiResolutionSTFTLoss"),
        pytest.param(lambda x, lengths: mix_at_snr(x, x[0, :30], 10, lengths), id="mix_at_snr"),
        pytest.param(mask_spans, id="mask_spans"),
    ],
)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@takes_lengths
@pytest.mark.parametrize(
    ("lengths", "error", "message"),
    [
        ([100, 101], ValueError, "lengths must lie between 0 and the padded size, 100, got 101"),
        (np.array([-1, 5]), ValueError, "got -1"),
        ([100], ValueError, "got (1,) for (2, 100)"),
        (torch.tensor([[9], [9]]), ValueError, "got (2, 1) for (2, 100)"),
        (torch.tensor([1.0, 0.5]), TypeError, "lengths must be an integer tensor, got torch.float32"),
        (torch.ones(2, 100, dtype=torch.bool), TypeError, "got torch.bool"),
        (100, TypeError, "got int"),
    ],
)
def test_bad_lengths_are_named(part, lengths, error, message):
    with pytest.raises(error, match=re.escape(message)):
        part(noise(2, 100), lengths)


@takes_lengths
@pytest.mark.parametrize("lengths_device", ["cpu", "meta"])
def test_nothing_is_read_back_from_the_device(part, lengths_device):
    # Meta tensors have no values, so any read raises.
    x = torch.zeros(2, 100, device="meta", requires_grad=True)
    part(x, torch.tensor([100, 40], device=lengths_device)).sum().backward()
    assert x.grad.is_meta


@takes_lengths
def test_a_compiled_graph_gives_the_same_values_and_still_checks_lengths(part):
    torch.compiler.reset()
    compiled, results = torch.compile(part, backend="eager", fullgraph=True), []
    for function in part, compiled:
        torch.manual_seed(0)
        results.append(function(noise(2, 100), torch.tensor([100, 40])))
    torch.testing.assert_close(*results)
    with pytest.raises(RuntimeError, match="lengths must lie between 0 and the padded size"):
        compiled(noise(2, 100), torch.tensor([100, 101]))


def test_standardize_uses_each_channels_real_frames_alone():
    x, lengths = noise(4, 3, 20) * 5 + 3, [20, 7, 1, 0]
    for item, length in zip(x, lengths, strict=True):
        item[:, length:] = math.nan
    result = standardize(x.requires_grad_(), lengths)
    expected = torch.zeros_like(x)
    for row in 0, 1:
        real = x[row, :, : lengths[row]]
        expected[row, :, : lengths[row]] = (real - real.mean(1, keepdim=True)) / real.std(1, correction=0, keepdim=True)
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, x.detach().nan_to_num() ** 2) for y in (result, expected)))
    torch.testing.assert_close(standardize(x.mT, lengths, dim=1), result.mT)
    torch.testing.assert_close(standardize(x[:1]), result[:1])


@pytest.mark.parametrize("level", [0, 0.1, -11.512925])
def test_a_constant_channel_gives_zeros_and_gets_no_gradient(level):
    x = torch.full((1, 999), float(level), requires_grad=True)
    result = standardize(x)
    result.backward(noise(1, 999).float())
    assert not result.any()
    assert not x.grad.any()


@pytest.mark.parametrize(("scale", "offset", "std"), [(1e-4, 0, 1), (1, 1e5, 1), (1e-7, 0, 0.01)])
def test_only_a_deviation_below_min_std_stays_below_1(scale, offset, std):
    result = standardize((standardize(noise(1, 1000)) * scale + offset).float())
    assert result.std(correction=0) == pytest.approx(std, rel=1e-5)
    assert result.mean() == pytest.approx(0, abs=1e-6)


def test_half_precision_is_standardised_in_float32():
    x = (noise(2, 1000) * 300).half()
    torch.testing.assert_close(standardize(x, [1000, 500]), standardize(x.float(), [1000, 500]).half(), atol=0, rtol=0)


@pytest.mark.parametrize("function", [standardize, mask_spans])
def test_a_batch_needs_floats_and_a_time_axis(function):
    assert function(torch.zeros(2, 0), [0, 0]).shape == (2, 0)
    with pytest.raises(TypeError, match=r"floating-point tensor, got torch\.int64"):
        function(torch.zeros(2, 5, dtype=torch.int64))
    for x, dim in (noise(5), -1), (noise(2, 5), 0), (noise(2, 5), 2):
        with pytest.raises(ValueError, match="items on axis 0 and time on another"):
            function(x, dim=dim)
