"""The laws on rows and padding, used on a plain model, with no trial."""

import random

import pytest
import torch
import torch.nn.functional as F

from audioref_conformance import NotApplicable, Violation, laws

X = torch.randn(3, 4, 20, generator=torch.Generator().manual_seed(0))
PADDING = torch.arange(20) >= torch.tensor([20, 12, 9])[:, None, None]
KERNEL = torch.ones(4, 4, 3)


def smoothed(x):
    return F.conv1d(x, KERNEL.to(x), padding=1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("row", [0, 2])
def test_rows_may_be_random_but_not_mixed(row, dtype):
    laws.rows_independent(lambda x: F.dropout(smoothed(x))[row], X.to(dtype), row)
    with pytest.raises(Violation, match="between other items"):
        laws.rows_independent(lambda x: (x - x.mean(0))[row], X.to(dtype), row)


def test_mixing_shows_behind_a_normalisation_and_on_ids():
    with pytest.raises(Violation):
        laws.rows_independent(lambda x: F.normalize(x, dim=2).mean(0), X, 0)
    ids = torch.arange(12).view(3, 4)
    laws.rows_independent(lambda x: x[1].cumsum(0), ids, 1)
    with pytest.raises(Violation):
        laws.rows_independent(lambda x: x.cumsum(0)[1], ids, 1)


def test_what_the_padding_holds_must_not_reach_real_frames():
    laws.ignores_padding_values(lambda x: smoothed(x * ~PADDING)[1, :, :12], X, PADDING)
    laws.ignores_padding_values(lambda x: smoothed(x.sqrt() * ~PADDING)[1, :, :12], X.abs(), PADDING)
    with pytest.raises(Violation, match=r"at \[\d, 11\]"):
        laws.ignores_padding_values(lambda x: smoothed(x)[1, :, :12], X, PADDING)


def test_how_much_padding_there_is_must_not_reach_real_frames():
    laws.ignores_padding_amount(smoothed, X, lambda: smoothed(F.pad(X, (0, 5))))
    with pytest.raises(Violation, match="with more padding"):
        laws.ignores_padding_amount(lambda x: x.mean(2), X, lambda: F.pad(X, (0, 5)).mean(2))
    with pytest.raises(NotApplicable):
        laws.ignores_padding_amount(torch.randn_like, X, lambda: torch.randn(3, 4, 25))


def test_the_global_generators_are_left_as_they_were():
    before = random.getstate(), torch.get_rng_state().tolist()
    laws.rows_independent(lambda x: F.dropout(x)[0] * random.random(), X, 0)
    assert (random.getstate(), torch.get_rng_state().tolist()) == before
