import inspect
import pickle
from collections import Counter

import pytest
import torch

from audioref import ResidualVQ, VectorQuantizer
from audioref.quantization.explicit import LearningOptions

X = torch.tensor([[[110.5, 0.25, 11.0]]])  # (B, D, T)


def decimal(**options):
    """Three stages, with the codes 0 and 100, 0 and 10, 0 and 1."""
    quantizer = ResidualVQ(1, 2, 3, init_mode="normal", **options)
    for stage, code in zip(quantizer.stages, (100.0, 10.0, 1.0), strict=True):
        stage.embedding.weight.data.copy_(torch.tensor([[0.0], [code]]))
    return quantizer


def depths(quantizer, calls):
    return [int((quantizer(X).indices[0, :, 0] >= 0).sum()) for _ in range(calls)]


def test_each_stage_codes_and_commits_what_the_earlier_ones_left():
    quantizer = decimal(update="gradient", commitment=0.5)
    x = X.clone().requires_grad_()
    values, indices, loss = quantizer(x)
    (values.sum() + 3 * loss).backward()
    errors = torch.tensor([[10.5, 0.25, 11], [0.5, 0.25, 1], [0.5, 0.25, 0]])
    assert values.tolist() == [[[110, 0, 11]]]
    assert indices.tolist() == [[[1, 0, 0], [1, 0, 1], [0, 0, 1]]]
    assert loss.item() == pytest.approx(1.5 * errors.square().sum() / 3)
    torch.testing.assert_close(x.grad[0, 0], 1 + errors.sum(0))
    gradients = torch.cat([stage.embedding.weight.grad for stage in quantizer.stages]).flatten()
    assert gradients.tolist() == pytest.approx([-22.5, -21, -0.5, -3, -1.5, 0])


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize(("depth", "expected"), [(1, [100, 0, 0]), (2, [110, 0, 10]), (3, [110, 0, 11])])
def test_any_depth_encodes_and_decodes(dim, depth, expected):
    quantizer = decimal(dim=dim, dropout=1)
    x = X.movedim(1, dim)
    encoded = quantizer.encode(x, depth=depth)
    assert quantizer.stages[0].steps == 0
    assert quantizer.decode(encoded).flatten().tolist() == expected
    assert quantizer.decode(encoded.narrow(dim, 0, depth)).shape == x.shape
    values, indices, _ = quantizer(x, depth=depth)
    assert values.flatten().tolist() == expected
    assert torch.equal(indices, encoded)
    assert [int(stage.steps) for stage in quantizer.stages] == [1] * depth + [0] * (3 - depth)


def test_padding_is_zero_with_no_code_at_any_stage():
    values, indices, _ = decimal()(X, torch.tensor([[False, True, True]]))
    assert values.tolist() == [[[0, 0, 11]]]
    assert indices[0, :, 0].tolist() == [-1, -1, -1]


@pytest.mark.parametrize(("dropout", "expected"), [(1, [60, 60, 60]), (0.5, [30, 30, 120])])
def test_dropout_draws_every_depth_evenly(dropout, expected):
    counts = Counter(depths(decimal(dropout=dropout), 180))
    assert [counts[1], counts[2], counts[3]] == pytest.approx(expected, abs=20)  # The deviation is at most 6.4.


def test_there_is_no_dropout_by_default_or_in_evaluation():
    assert depths(decimal(), 10) == depths(decimal(dropout=1).eval(), 10) == [3] * 10


def test_depths_follow_from_saved_state():
    unbroken, resumed = decimal(dropout=1), decimal(dropout=1, seed=1)
    assert depths(unbroken, 12) != depths(resumed, 12)
    resumed.load_state_dict(unbroken.state_dict())
    unpickled = pickle.loads(pickle.dumps(unbroken))
    assert depths(unbroken, 12) == depths(resumed, 12) == depths(unpickled, 12)


def test_a_stage_left_out_gets_a_zero_gradient():
    quantizer = decimal(update="gradient")
    quantizer(X, depth=1).loss.backward()
    assert [bool(stage.embedding.weight.grad.any()) for stage in quantizer.stages] == [True, False, False]


def test_stages_start_from_different_codes():
    first, second = ResidualVQ(4, 4, 2).stages
    assert not torch.equal(first.embedding.weight, second.embedding.weight)
    assert torch.equal(first.embedding.weight, ResidualVQ(4, 4, 2, seed=0).stages[0].embedding.weight)


def test_usage_and_perplexity_are_per_stage():
    quantizer = decimal(decay=0)
    quantizer(X[..., :2])
    assert quantizer.usage().tolist() == [[0.5, 0.5], [0.5, 0.5], [1, 0]]
    assert quantizer.perplexity().tolist() == pytest.approx([2, 2, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ResidualVQ(1, 2, 0), "num_stages must be at least 1, got 0"),
        (lambda: decimal(dropout=1.5), "dropout must be at most 1, got 1.5"),
        (lambda: decimal(dropout=-0.5), "dropout must be at least 0, got -0.5"),
        (lambda: decimal()(X, depth=0), "depth must be at least 1, got 0"),
        (lambda: decimal().encode(X, depth=4), "depth must be at most 3, got 4"),
        (lambda: decimal().decode(torch.zeros(1, 4).long()), r"1 to 3 stages on axis 1, got shape \(1, 4\)"),
        (lambda: decimal().decode(torch.zeros(1, 0).long()), r"1 to 3 stages on axis 1, got shape \(1, 0\)"),
        (lambda: decimal().decode(torch.zeros(3).long()), r"1 to 3 stages on axis 1, got shape \(3,\)"),
        (lambda: decimal(dim=-3).decode(torch.ones(3, 1).long()), r"on axis -3, got shape \(3, 1\)"),
        (lambda: decimal().decode(torch.tensor([[2]])), "indices must lie between -1 and 1, got 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_decoding_takes_a_negative_axis():
    assert decimal(dim=-2).decode(torch.ones(3, 1).long()).tolist() == [[111.0]]


def test_hundreds_of_stages_all_run():
    assert (ResidualVQ(1, 2, 300, init_mode="normal")(X).indices >= 0).sum() == 300 * X.shape[2]


def test_the_typed_options_are_the_keywords_of_a_stage():
    parameters = inspect.signature(VectorQuantizer).parameters.values()
    keywords = {p.name: p.annotation for p in parameters if p.kind == p.KEYWORD_ONLY}
    assert keywords == {**LearningOptions.__annotations__, "seed": int}
