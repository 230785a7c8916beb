import copy
import pickle

import pytest
import torch

from audioref import VectorQuantizer

CODES = torch.tensor([[0.0, 0.0], [4.0, 0.0], [0.0, 4.0]])
X = torch.tensor([[1.0, 0.0], [0.0, 1.0], [5.0, 1.0]])  # Codes 0, 0, 1; the squared errors sum to 4.
both_updates = pytest.mark.parametrize("update", ["ema", "gradient"])


def with_codes(**options):
    quantizer = VectorQuantizer(2, 3, init_mode="normal", **options)
    quantizer.embedding.weight.data.copy_(CODES)
    return quantizer


def assert_same_state(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_defaults():
    q = VectorQuantizer(2, 3)
    assert (q.commitment, q.decay, q.kmeans_iters) == (0.25, 0.99, 10)
    assert "dim=1, init_mode='kmeans', max_age=100, update='ema'" in repr(q)
    assert list(q.parameters()) == []
    assert_same_state(pickle.loads(pickle.dumps(q)), VectorQuantizer(2, 3, seed=0))
    assert q.age.tolist() == [0, 0, 0]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("update", "weight"), [("ema", 0.5), ("gradient", 1.5)])
def test_values_indices_loss_and_gradients(update, weight, training):
    quantizer = with_codes(update=update, commitment=0.5).train(training)
    x = X.clone().requires_grad_()
    values, indices, loss = quantizer(x)
    (values.sum() + 3 * loss).backward()
    assert indices.tolist() == [0, 0, 1]
    assert torch.equal(values, CODES[indices])
    assert loss.item() == pytest.approx(weight * 4 / 6)
    torch.testing.assert_close(x.grad, 1 + 0.5 * (X - CODES[indices]))
    if update == "gradient":
        torch.testing.assert_close(quantizer.embedding.weight.grad, torch.tensor([[-1.0, -1], [-1, -1], [0, 0]]))


def test_a_code_is_the_decayed_average_of_the_vectors_that_chose_it():
    quantizer = with_codes(decay=0.75)
    quantizer(X[:0])
    quantizer.counts.zero_()  # Codes without a past, as after a start from the batch.
    quantizer(X)
    assert quantizer.embedding.weight.tolist() == [[0.5, 0.5], [5, 1], [0, 4]]
    quantizer(torch.tensor([[-2.0, 0.5]]))
    # (0.75 · (1, 1) + (−2, 0.5)) / (0.75 · 2 + 1)
    torch.testing.assert_close(quantizer.embedding.weight, torch.tensor([[-0.5, 0.5], [5, 1], [0, 4]]))
    assert quantizer.counts.tolist() == [0.625, 0.1875, 0]


def test_without_decay_an_unused_code_stays_where_it_is():
    quantizer = with_codes(decay=0)
    quantizer(X)
    quantizer(X[:1])
    assert quantizer.embedding.weight.tolist() == [[1, 0], [5, 1], [0, 4]]


def test_a_revived_code_forgets_its_past():
    quantizer = with_codes(max_age=0, decay=0.5)
    quantizer(CODES)
    quantizer(CODES[:2])
    quantizer(torch.tensor([[-9.0, -9.0], [-9.0, -11.0]]))
    assert quantizer.embedding.weight[2].tolist() == [-9, -10]
    assert quantizer.counts[2] == 1


@both_updates
def test_kmeans_starts_codes_at_cluster_means_and_first_at_vectors(update):
    x = torch.tensor([[0.0], [1.0], [100.0], [103.0]])
    for seed in range(8):
        quantizer = VectorQuantizer(1, 2, update=update, seed=seed)
        assert quantizer(x).values.flatten().tolist() == [0.5, 0.5, 101.5, 101.5]
        first = VectorQuantizer(1, 2, update=update, init_mode="first", seed=seed)
        assert torch.isin(first(x).values, x).all()


def test_more_rounds_of_kmeans_fit_better():
    x = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
    one, two, many = (VectorQuantizer(2, 8, kmeans_iters=rounds)(x).loss for rounds in (1, 2, 10))
    assert one > two > many


def test_codes_that_the_first_batch_cannot_fill_come_from_the_next():
    quantizer = VectorQuantizer(1, 4)
    quantizer(torch.tensor([[50.0], [60.0]]))
    assert quantizer.age.tolist() == [0, 0, 101, 101]
    quantizer(torch.tensor([[70.0], [80.0]]))
    assert sorted(quantizer.embedding.weight.flatten().tolist()) == [50, 60, 70, 80]


@both_updates
@pytest.mark.parametrize("padding", [1e6, torch.nan])
def test_padding_changes_nothing(update, padding):
    plain, masked = (VectorQuantizer(2, 2, update=update, max_age=0) for _ in range(2))
    x = torch.cat([torch.full((2, 2), padding), X]).T[None].requires_grad_()
    expected = plain(X)
    values, indices, loss = masked(x, torch.tensor([[False, False, True, True, True]]))
    (values.sum() + loss).backward()
    assert torch.equal(values[0].T, torch.cat([torch.zeros(2, 2), expected.values]))
    assert indices.tolist() == [[-1, -1, *expected.indices.tolist()]]
    assert loss == expected.loss
    assert x.grad[..., :2].tolist() == [[[0, 0], [0, 0]]]
    assert_same_state(plain, masked)


@both_updates
@pytest.mark.parametrize("arguments", [(X[:0],), (X, torch.zeros(3, dtype=torch.bool))])
def test_a_batch_without_real_vectors_has_zero_loss_and_teaches_nothing(update, arguments):
    quantizer = with_codes(update=update)
    quantizer(X)
    expected = copy.deepcopy(quantizer)
    expected.steps += 1
    values, _, loss = quantizer(*arguments)
    assert (values.shape, loss.item(), loss.requires_grad) == (arguments[0].shape, 0, update == "gradient")
    assert_same_state(quantizer, expected)


@both_updates
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_non_finite_vector_shows_in_the_output_and_loss_but_never_reaches_the_codebook(update, bad):
    clean, dirty = (VectorQuantizer(2, 2, update=update) for _ in range(2))
    clean(X)
    values, indices, loss = dirty(torch.cat([X, torch.tensor([[bad, 0.0]])]).requires_grad_())
    loss.backward()
    assert values.isfinite().all(1).tolist() == [True, True, True, False]
    assert indices[3] == 0
    assert not loss.isfinite()
    assert_same_state(clean, dirty)
    assert all(parameter.grad.isfinite().all() for parameter in dirty.parameters())


@pytest.mark.parametrize("dim", [0, 1, 2, -1, -3])
def test_decoding_inverts_encoding_on_any_axis(dim):
    quantizer = with_codes(dim=dim)
    generator = torch.Generator().manual_seed(0)
    x = 3 * torch.randn(4, 5, 2, generator=generator).movedim(-1, dim)
    mask = torch.rand(4, 5, generator=generator) < 0.7
    indices = quantizer.encode(x, mask)
    assert_same_state(quantizer, with_codes())
    result = quantizer.eval()(x, mask)
    assert torch.equal(indices, result.indices)
    assert torch.equal(quantizer.decode(indices.short()), result.values)


def test_a_lone_vector_has_a_scalar_index():
    quantizer = with_codes(dim=0).eval()
    values, index, _ = quantizer(X[2])
    assert (values.tolist(), index.tolist(), quantizer.decode(index).tolist()) == ([4, 0], 1, [4, 0])


def test_usage_and_perplexity():
    quantizer = with_codes(update="gradient")
    assert (quantizer.usage().tolist(), quantizer.perplexity().item()) == ([0, 0, 0], 1)
    quantizer(X)
    assert quantizer.usage().tolist() == pytest.approx([2 / 3, 1 / 3, 0])
    assert quantizer.perplexity().item() == pytest.approx(3 / 2 ** (2 / 3))
    indices = torch.tensor([[0, 1], [-1, -1]])
    assert quantizer.usage(indices).tolist() == [0.5, 0.5, 0]
    assert quantizer.perplexity(indices).item() == pytest.approx(2)


@both_updates
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_values_keep_the_input_s_dtype_and_the_loss_does_not_overflow(update, dtype):
    values, _, loss = with_codes(update=update, commitment=1).to(dtype)(torch.full((4, 2), -1024.0, dtype=dtype))
    assert values.dtype == dtype
    assert loss.dtype == torch.promote_types(dtype, torch.float32)
    assert loss == 1024**2 * (1 if update == "ema" else 2)


def test_moving_averages_stay_in_float32_when_the_module_is_halved():
    quantizer = VectorQuantizer(2, 3)
    assert_same_state(copy.deepcopy(quantizer).bfloat16().half(), quantizer)
    assert quantizer.double().embedding.weight.dtype == torch.float64
    assert quantizer.to("meta", torch.float16).counts.device.type == "meta"


@pytest.mark.parametrize(
    "bad", [{"update": "sgd"}, {"init_mode": "zeros"}, {"decay": 1}, {"decay": -0.1}, {"kmeans_iters": 0}]
)
def test_a_bad_setting_is_named(bad):
    [(name, value)] = bad.items()
    with pytest.raises(ValueError, match=f"{name} must .*, got {value!r}"):
        VectorQuantizer(2, 3, **bad)


@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"),
    [
        ("forward", (X.T,), ValueError, r"x of shape \(2, 3\) must have size 2 on axis 1.*shape \(3, 2\)"),
        ("forward", (X[0],), ValueError, r"x of shape \(2,\) must have size 2 on axis 1"),
        ("forward", (X, X > 0), ValueError, r"mask must have shape \(3,\) for x of shape \(3, 2\), got \(3, 2\)"),
        ("forward", (X, X[:, 0]), TypeError, "mask must be a bool tensor, got torch.float32"),
        ("forward", (X, [True] * 3), TypeError, "mask must be a bool tensor, got list"),
        ("forward", (X.numpy(),), TypeError, "x must be a floating-point tensor, got ndarray"),
        ("decode", (X,), TypeError, "indices must be an integer tensor, got torch.float32"),
        ("decode", (X > 0,), TypeError, "indices must be an integer tensor, got torch.bool"),
        ("decode", ([0],), TypeError, "indices must be an integer tensor, got list"),
        ("decode", (torch.tensor([0, 3]),), ValueError, "indices must lie between -1 and 2, got 3"),
        ("usage", (torch.tensor([-2]),), ValueError, "indices must lie between -1 and 2, got -2"),
        ("decode", (torch.tensor(0),), ValueError, r"indices of shape \(\) have too few axes for dim=1"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(method, arguments, error, message):
    quantizer = VectorQuantizer(2, 3)
    with pytest.raises(error, match=message):
        getattr(quantizer, method)(*arguments)
    assert_same_state(quantizer, VectorQuantizer(2, 3))
