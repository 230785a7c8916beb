import pickle

import pytest
import torch

from audioref import VQ, compat, quantize

CODES = torch.tensor([[0.0, 0.0], [4.0, 0.0], [0.0, 4.0]])


def randn(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def vq_with_codes(**options):
    vq = VQ(2, 3, **options)
    vq.embedding.weight.data.copy_(CODES)
    return vq


def rows(tensor):
    return sorted(map(tuple, tensor.tolist()))


def written_out(x, codebook, commitment):
    e = codebook[(x[..., None, :] - codebook).square().sum(-1).argmin(-1)]
    return x + (e - x).detach(), (x.detach() - e).square().mean() + commitment * (x - e.detach()).square().mean()


@pytest.mark.parametrize("shape", [(4,), (7, 4), (2, 3, 5, 4)])
@pytest.mark.parametrize(("arguments", "commitment"), [((), 0.25), ((0,), 0), ((3.0,), 3.0)])
@pytest.mark.parametrize("function", [quantize, compat.VectorQuantization.apply])
def test_gradients_are_those_of_the_written_out_loss(function, shape, arguments, commitment):
    x = randn(*shape, dtype=torch.float64).requires_grad_()
    codebook = randn(6, 4, seed=1, dtype=torch.float64).requires_grad_()
    task = randn(*shape, seed=2, dtype=torch.float64)
    codes, indices = function(x, codebook, *arguments)
    output, loss = written_out(x, codebook, commitment)

    assert indices.shape == (*shape[:-1], 1)
    assert torch.equal(codes, codebook[indices[..., 0]])
    torch.testing.assert_close(codes, output)
    torch.testing.assert_close(
        torch.autograd.grad((codes * task).sum(), (x, codebook)),
        torch.autograd.grad((output * task).sum() + loss, (x, codebook)),
    )


def test_the_old_spelling_takes_dim_and_still_uses_the_last_axis():
    codes, _ = compat.VectorQuantization.apply(CODES[None] + 0.1, CODES, 0.25, 1)
    assert torch.equal(codes, CODES[None])


@pytest.mark.parametrize(
    ("given", "stored", "returned"),
    [
        (torch.float64, torch.float32, torch.float64),
        (torch.float32, torch.float64, torch.float64),
        (torch.bfloat16, torch.float32, torch.float32),
        (torch.bfloat16, torch.bfloat16, torch.bfloat16),
    ],
)
def test_the_output_has_the_promoted_dtype(given, stored, returned):
    x = randn(5, 2).to(given).requires_grad_()
    codes, _ = quantize(x, CODES.to(stored))
    codes.sum().backward()
    assert (codes.dtype, x.grad.dtype) == (returned, given)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_a_non_finite_vector_shows_in_the_output_and_not_in_the_codebook_gradient(bad):
    codebook = CODES.clone().requires_grad_()
    codes, indices = quantize(torch.tensor([[bad, 1.0], [5.0, 1.0]]), codebook)
    codes.sum().backward()
    assert indices.tolist() == [[0], [1]]
    assert codes[0, 0].isnan()
    assert codebook.grad.tolist() == [[0, 0], [-0.5, -0.5], [0, 0]]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((torch.zeros(4, 3), CODES), ValueError, r"inputs of shape \(4, 3\) must have size 2 on axis -1.*\(3, 2\)"),
        ((torch.tensor(1.0), CODES), ValueError, r"inputs of shape \(\)"),
        ((torch.zeros(4, 2), CODES[:0]), ValueError, r"not empty, got shape \(0, 2\) for inputs of shape \(4, 2\)"),
        ((torch.zeros(4, 2), CODES[0]), ValueError, r"codebook must be \(K, D\)"),
        ((CODES.long(), CODES), TypeError, "inputs must be a floating-point tensor, got torch.int64"),
        ((CODES, [[0.0, 0.0]]), TypeError, "codebook must be a floating-point tensor, got list"),
        ((CODES, CODES, -1), ValueError, "commitment must be at least 0, got -1"),
        ((CODES.to("meta"), CODES), ValueError, "inputs is on meta, but the codebook is on cpu"),
    ],
)
def test_quantize_names_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        quantize(*arguments)


@pytest.mark.parametrize(
    "bad",
    [{"latent_dim": 0}, {"num_tokens": 0}, {"commitment": -0.1}, {"init_mode": "kmeans"}, {"max_age": -1}],
)
def test_vq_names_a_bad_setting(bad):
    [(name, value)] = bad.items()
    with pytest.raises(ValueError, match=f"{name} must .*, got {value!r}"):
        VQ(**{"latent_dim": 2, "num_tokens": 3, **bad})


def test_defaults():
    vq = VQ(64, 1024)
    assert (vq.dim, vq.commitment, vq.init_mode, vq.return_indices, vq.max_age) == (1, 0.25, "normal", True, 1000)
    assert vq.age.tolist() == [1000] * 1024
    assert vq.embedding.weight.requires_grad
    # The standard error of both figures is under 0.005.
    assert vq.embedding.weight.std().item() == pytest.approx(1.1, abs=0.02)
    assert vq.embedding.weight.mean().item() == pytest.approx(0, abs=0.02)
    assert torch.equal(vq.embedding.weight, VQ(64, 1024, seed=0).embedding.weight)
    assert not torch.equal(vq.embedding.weight, VQ(64, 1024, seed=1).embedding.weight)
    assert "dim=1, init_mode='normal', max_age=1000" in repr(vq)


@pytest.mark.parametrize("dim", [0, 1, 2, 3, -1, -2, -4])
def test_vq_works_along_any_axis_of_a_non_contiguous_tensor(dim):
    x = randn(3, 4, 5, 4)[..., ::2].movedim(-1, dim) * 3
    codes, indices = vq_with_codes(dim=dim)(x)
    expected = quantize(x.movedim(dim, -1), CODES)
    assert torch.equal(codes, expected[0].movedim(-1, dim))
    assert torch.equal(indices, expected[1].movedim(-1, dim))
    assert torch.equal(vq_with_codes(dim=dim, return_indices=False)(x), codes)


def test_vq_passes_its_commitment_on():
    x = torch.tensor([[1.0, 0.0]], requires_grad=True)
    vq_with_codes(commitment=2.0)(x)[0].sum().backward()
    assert x.grad.tolist() == [[3, 1]]


@pytest.mark.parametrize("init_mode", ["normal", "first"])
def test_an_empty_batch_neither_starts_nor_ages_the_codebook(init_mode):
    vq = VQ(2, 3, init_mode=init_mode)
    before = vq.embedding.weight.clone()
    codes, indices = vq(torch.zeros(0, 2, 5, requires_grad=True))
    codes.sum().backward()
    assert (codes.shape, indices.shape) == ((0, 2, 5), (0, 1, 5))
    assert torch.equal(vq.embedding.weight, before)
    assert not vq.embedding.weight.grad.any()
    assert (vq.initialized.item(), vq.age.tolist()) == (0, [1000] * 3)


def test_a_code_is_replaced_once_its_age_exceeds_the_limit():
    vq = vq_with_codes(max_age=2)
    vq(CODES)
    x = torch.tensor([[0.5, 0.0], [4.5, 0.0]])
    for age in (1, 2, 3):
        vq(x)
        assert vq.age.tolist() == [0, 0, age]
        assert torch.equal(vq.embedding.weight, CODES)
    _, indices = vq(x)
    assert torch.equal(vq.embedding.weight[:2], CODES[:2])
    assert vq.embedding.weight[2].tolist() in x.tolist()
    assert 2 in indices


def test_only_as_many_codes_are_replaced_as_there_are_different_finite_vectors():
    vq = VQ(2, 6, max_age=5)
    vq.age += 1
    before = vq.embedding.weight.clone()
    vq(torch.tensor([[9.0, 9.0]] * 200 + [[torch.nan, 0.0], [torch.inf, 0.0], [7.0, 7.0]]))
    assert rows(vq.embedding.weight[:2]) == [(7, 7), (9, 9)]
    assert torch.equal(vq.embedding.weight[2:], before[2:])
    assert vq.age.tolist() == [0, 0, 7, 7, 7, 7]


def test_no_limit_on_age_means_no_replacement():
    vq = vq_with_codes(max_age=None)
    for _ in range(3):
        vq(CODES[:1] + 0.1)
    assert torch.equal(vq.embedding.weight, CODES)
    assert vq.age.tolist() == [0, 3, 3]


def test_first_takes_different_vectors_from_the_first_training_batch_only():
    vq = VQ(2, 32, init_mode="first")
    x = randn(32, 2)
    vq.eval()(x + 1)
    assert vq.initialized.item() == 0
    vq.train()(x)
    vq(x + 1)
    assert vq.initialized.item() == 1
    assert rows(vq.embedding.weight) == rows(x)


def test_every_vector_is_equally_likely_to_be_drawn():
    x = torch.arange(4.0)[:, None]
    drawn = torch.zeros(4)
    for seed in range(200):
        vq = VQ(1, 1, init_mode="first", seed=seed)
        vq(x)
        drawn[int(vq.embedding.weight.item())] += 1
    assert drawn.min() > 25  # 50 ± 6.1 each


def test_ages_pass_256_in_bfloat16():
    vq = vq_with_codes().bfloat16()
    vq.age.fill_(256)
    vq(CODES[:1].bfloat16())
    assert vq.age.tolist() == [0, 257, 257]
    assert vq.embedding.weight.dtype == torch.bfloat16


@pytest.mark.parametrize("assign", [False, True])
def test_the_copied_code_s_checkpoint_loads_strictly(assign):
    old = {"0.embedding.weight": CODES, "0.initialized": torch.ones(1), "0.age": torch.tensor([0.0, 7.0, 1000.0])}
    model = torch.nn.Sequential(VQ(2, 3, init_mode="first"))
    model(CODES + 1)
    model.load_state_dict(old, assign=assign)
    assert (len(old), model[0].steps.item(), model[0].age.dtype) == (3, 0, torch.int64)
    assert torch.equal(model(CODES[:1] + 0.1)[0], CODES[:1])
    assert model[0].age.tolist() == [0, 8, 1001]


def test_a_checkpoint_from_a_later_format_is_refused_whole():
    vq = vq_with_codes()
    state = VQ(2, 3).state_dict()
    assert state["format_version"] == 1
    with pytest.raises(ValueError, match="format_version is 2; this audioref reads up to 1"):
        vq.load_state_dict({**state, "format_version": torch.tensor(2)})
    assert torch.equal(vq.embedding.weight, CODES)


def test_draws_follow_from_saved_state_and_leave_the_global_generator_alone():
    global_state = torch.get_rng_state()
    unbroken, resumed = VQ(2, 16, max_age=0, seed=5), VQ(2, 16, max_age=0, seed=6)
    unbroken(randn(8, 2))
    resumed.load_state_dict(unbroken.state_dict())
    unpickled = pickle.loads(pickle.dumps(unbroken))
    for vq in (unbroken, resumed, unpickled):
        for seed in range(1, 4):
            vq(randn(12, 2, seed=seed))
        assert torch.equal(vq.embedding.weight, unbroken.embedding.weight)
    assert unbroken.steps == 4
    assert torch.equal(torch.get_rng_state(), global_state)


def test_two_calls_can_share_a_backward_pass_though_the_second_revives_codes():
    vq = vq_with_codes(max_age=0)
    (vq(torch.tensor([[1.0, 0.0]]))[0].sum() + vq(torch.tensor([[9.0, 9.0]]))[0].sum()).backward()
    assert vq.embedding.weight.grad.tolist() == [[-1, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("call", [lambda x: vq_with_codes()(x), lambda x: quantize(x, CODES)])
def test_float16_evaluates_and_refuses_to_train(call, autocast):
    x = CODES.clone().to(torch.float32 if autocast else torch.float16).requires_grad_()
    with torch.autocast("cpu", torch.float16, enabled=autocast):
        codes, copied = call(x)[0], compat.VectorQuantization.apply(x, CODES)[0]
    assert torch.equal(codes, CODES)
    with pytest.raises(RuntimeError, match=r"can't train in float16.*VectorQuantizer"):
        codes.sum().backward()
    assert torch.equal(torch.autograd.grad(copied.sum(), x)[0], torch.ones_like(x))
