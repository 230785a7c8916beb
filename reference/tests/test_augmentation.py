import math
import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st

from audioref import mask_spans, mix_at_snr


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(*shape, seed=0):
    return torch.randn(shape, generator=seeded(seed))


def snr(speech, mixture):
    return 20 * (speech.double().norm(dim=-1) / (mixture.double() - speech).norm(dim=-1)).log10()


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    samples=st.integers(1, 300),
    noise_samples=st.integers(1, 600),
    offset=st.integers(0, 1000),
    snr_db=st.floats(-30, 40),
    level=st.sampled_from([1e-30, 1, 1e25]),
)
def test_the_ratio_holds_for_the_part_of_uneven_noise_that_is_used(samples, noise_samples, offset, snr_db, level):
    speech, uneven = noise(samples), noise(noise_samples, seed=1) * torch.logspace(-3, 0, noise_samples) * level
    before = speech.clone(), uneven.clone()
    mixture = mix_at_snr(speech, uneven, snr_db, offset=offset)
    assert snr(speech, mixture) == pytest.approx(snr_db, abs=1e-3)
    used = uneven[(offset + torch.arange(samples)) % noise_samples].double()
    assert torch.cosine_similarity((mixture - speech).double(), used / used.norm(), dim=0) == pytest.approx(1)
    torch.testing.assert_close((speech, uneven), before, atol=0, rtol=0)


@pytest.mark.parametrize("background", [noise(70, seed=1), noise(2, 70, seed=1)])
def test_each_row_gets_its_own_ratio_over_its_real_samples(background):
    speech = noise(2, 100)
    speech[1, 40:] = math.nan
    mixture = mix_at_snr(speech, background, torch.tensor([5, 20]), [100, 40])
    assert snr(speech[0], mixture[0]) == pytest.approx(5, abs=1e-3)
    assert snr(speech[1, :40], mixture[1, :40]) == pytest.approx(20, abs=1e-3)
    assert not mixture[1, 40:].any()


@pytest.mark.parametrize(
    ("speech", "background"),
    [
        (noise(50), torch.zeros(9)),
        (torch.zeros(50), noise(9)),
        (torch.zeros(50), torch.zeros(9)),
        (noise(50), torch.cat([torch.zeros(50), noise(9)])),
        (torch.zeros(0), noise(9)),
    ],
)
def test_nothing_is_added_where_either_is_silent(speech, background):
    speech = speech.clone().requires_grad_()
    mixture = mix_at_snr(speech, background, 10)
    assert mixture is not speech
    assert torch.equal(mixture, speech)
    assert torch.equal(torch.autograd.grad(mixture.sum(), speech)[0], torch.ones_like(speech))


@pytest.mark.parametrize("offset", [5, 10**12 - 100])
def test_only_the_noise_that_is_used_is_touched(offset):
    # Views of one sample, which no machine could copy whole.
    for endless in (np.broadcast_to(np.float32(1), 10**12), torch.ones(1).half().expand(10**12)):
        assert torch.equal(mix_at_snr(noise(900), endless, 3, offset=offset), mix_at_snr(noise(900), torch.ones(1), 3))


@pytest.mark.parametrize("level", [1, 1e-30])
def test_the_ratio_holds_on_a_long_steady_wave(level):
    speech = torch.full((4_000_000,), 0.3)
    assert snr(speech, mix_at_snr(speech, noise(999) * level, 10)) == pytest.approx(10, abs=1e-3)


def test_the_mixer_has_true_gradients_and_takes_arrays():
    speech, background = noise(12).double().requires_grad_(), noise(5, seed=1).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda *waves: mix_at_snr(*waves, 3), (speech, background))
    assert torch.equal(mix_at_snr(noise(12).numpy(), noise(5).double().numpy(), 3), mix_at_snr(noise(12), noise(5), 3))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"noise": torch.zeros(0)}, ValueError, "at least one sample"),
        ({"noise": torch.zeros(3, 9)}, ValueError, "speech (2, 9), got shape (3, 9)"),
        ({"noise": torch.zeros(9, dtype=torch.int16)}, TypeError, "noise must hold floats"),
        ({"noise": torch.zeros(9, device="meta")}, ValueError, "noise is on meta"),
        ({"snr_db": math.nan}, ValueError, "snr_db must be finite"),
        ({"snr_db": torch.zeros(2, 1)}, ValueError, "speech (2, 9), got shape (2, 1)"),
        ({"offset": -1}, ValueError, "offset must be at least 0"),
    ],
)
def test_a_bad_argument_of_the_mixer_is_named(changes, error, message):
    with pytest.raises(error, match=re.escape(message)):
        mix_at_snr(**{"speech": noise(2, 9), "noise": noise(9), "snr_db": 0} | changes)


@pytest.mark.parametrize(("length", "limit"), [(0, 0), (1, 1), (4, 1), (10, 2), (15, 3), (30, 4)])
def test_every_span_that_fits_is_drawn_and_no_other(length, limit):
    masked = mask_spans(torch.ones(4000, 32), [length] * 4000, num_spans=1, max_width=4, generator=seeded()) == 0
    drawn = {tuple(row.nonzero()[:, 0].tolist()) for row in masked.unique(dim=0)}
    fitting = {
        tuple(range(start, start + width)) for width in range(1, limit + 1) for start in range(length - width + 1)
    }
    assert drawn == (fitting or {()})


def test_spans_cover_all_channels_and_change_nothing_else():
    x = noise(8, 3, 400).requires_grad_()
    result = mask_spans(x, [400, 100] * 4, value=-9, generator=seeded())
    masked = (result == -9).all(1, keepdim=True)
    assert torch.equal(result, noise(8, 3, 400).masked_fill(masked, -9))
    assert torch.equal(x, noise(8, 3, 400))
    assert len(masked.unique(dim=0)) == 8
    assert not masked[1::2, :, 100:].any()
    assert masked.int().diff(prepend=torch.zeros(8, 1, 1)).eq(1).sum(-1).max() == 2
    assert torch.equal(torch.autograd.grad(result.sum(), x)[0] == 0, masked.expand_as(x))
    assert torch.equal(mask_spans(x.mT, [400, 100] * 4, value=-9, dim=1, generator=seeded()), result.mT)
    assert torch.equal(mask_spans(x, num_spans=0), x)


def test_draws_follow_torchs_seed_unless_a_generator_is_given():
    x = torch.ones(4, 2, 400)
    torch.manual_seed(3)
    assert torch.equal(mask_spans(x, generator=seeded(3)), mask_spans(x))
    assert not torch.equal(mask_spans(x), mask_spans(x))


@pytest.mark.parametrize("option", [{"num_spans": -1}, {"max_width": 0}, {"max_fraction": 1.5}, {"value": math.nan}])
def test_a_bad_argument_of_the_masker_is_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        mask_spans(noise(2, 9), **option)
