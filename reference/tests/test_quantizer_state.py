"""State that comes from outside: checkpoints, published codebooks, and the default dtype."""

import copy
import pickle
import warnings

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from audioref import VQ, ResidualVQ, VectorQuantizer, nearest_code

both_updates = pytest.mark.parametrize("update", ["ema", "gradient"])


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def trained(quantizer):
    quantizer(noise(50, 4))
    return quantizer


def assert_state(module, expected):
    torch.testing.assert_close(module.state_dict(), expected, rtol=0, atol=0)


def edited(state, ending, value=None):
    """``state`` with its last entry that ends so replaced, or without it."""
    key = [key for key in state if key.endswith(ending)][-1]
    return {name: each for name, each in (state | {key: value}).items() if each is not None}


DAMAGE = {
    "another size": lambda state: edited(state, "weight", torch.zeros(9, 4)),
    "no tensor": lambda state: edited(state, "age", [0] * 8),
    "an entry missing": lambda state: edited(state, "weight"),
    "an entry too many": lambda state: state | {[*state][-1] + "_average": torch.zeros(1)},
    "a later format": lambda state: edited(state, "format_version", torch.tensor(2)),
}
MAKERS = {
    "VQ": lambda: VQ(4, 8, init_mode="first"),
    "VectorQuantizer": lambda: VectorQuantizer(4, 8, kmeans_iters=1),
    "ResidualVQ": lambda: ResidualVQ(4, 8, 3, update="gradient", kmeans_iters=1),
    "submodule": lambda: nn.Sequential(nn.Sequential(ResidualVQ(4, 8, 2, kmeans_iters=1))),
}


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", MAKERS)
def test_a_failed_load_changes_nothing_and_the_next_works(name, damage, assign):
    module, state = pickle.loads(pickle.dumps(MAKERS[name]())), trained(MAKERS[name]()).state_dict()
    before, tensors = copy.deepcopy(module.state_dict()), [*module.parameters(), *module.buffers()]
    with pytest.raises((RuntimeError, ValueError), match=r"weight|age|format_version"):
        module.load_state_dict(DAMAGE[damage](state), assign=assign)
    assert_state(module, before)
    assert list(map(id, tensors)) == list(map(id, [*module.parameters(), *module.buffers()]))
    module.load_state_dict(state, assign=assign)
    assert_state(module, state)


def test_a_shallower_stack_loads_only_without_strict():
    model, state = nn.Sequential(ResidualVQ(4, 8, 3)), trained(nn.Sequential(ResidualVQ(4, 8, 2))).state_dict()
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match="Missing key"):
        model.load_state_dict(state)
    assert_state(model, before)
    model.load_state_dict(state, strict=False)
    assert_state(model, before | state)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("name", MAKERS)
def test_any_default_dtype_trains_with_buffers_of_at_least_float32(name, dtype):
    torch.set_default_dtype(dtype)
    try:
        module = MAKERS[name]()
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            results = [module(noise(300, 4, seed=seed))[0] for seed in range(3)]
    finally:
        torch.set_default_dtype(torch.float32)
    assert all(values.dtype == dtype and values.isfinite().all() for values in results)
    assert {each.dtype for each in module.buffers()} == {torch.int64, torch.promote_types(dtype, torch.float32)}


def test_a_half_precision_checkpoint_is_assigned_in_float32():
    state = trained(VectorQuantizer(4, 8)).state_dict()
    quantizer = VectorQuantizer(4, 8)
    quantizer.load_state_dict({k: v.bfloat16() if v.is_floating_point() else v for k, v in state.items()}, assign=True)
    assert {each.dtype for each in trained(quantizer).buffers()} == {torch.int64, torch.float32}


@both_updates
def test_published_codes_keep_their_tokens_through_a_training_call(update):
    books = noise(3, 32, 4) * torch.tensor([1, 0.3, 0.1])[:, None, None]
    quantizer, x = ResidualVQ.from_codebooks(books, update=update), noise(500, 4, seed=1)
    tokens = quantizer.encode(x)
    assert torch.equal(tokens[:, 0], nearest_code(x, books[0]))
    assert torch.equal(quantizer(x[:20]).indices, tokens[:20])
    assert (quantizer.encode(x) == tokens).float().mean() > 0.9


def test_a_published_code_moves_as_if_one_vector_had_always_chosen_it():
    codes = torch.tensor([[0.0], [10.0]])
    quantizer = VectorQuantizer.from_codebook(codes, decay=0.75)
    quantizer(torch.tensor([[4.0]]))
    assert quantizer.embedding.weight.tolist() == [[1], [10]]
    assert codes.tolist() == [[0], [10]]
    resumed = VectorQuantizer(1, 2)
    resumed.load_state_dict(quantizer.state_dict())
    assert resumed(torch.tensor([[3.0]])).values.tolist() == [[1]]


def test_the_constructors_take_arrays_keep_precision_and_pass_options_on():
    codes = noise(8, 4).double() / 3
    quantizer = VectorQuantizer.from_codebook(codes.numpy()[::-1], dim=-1, max_age=None, seed=3)
    assert torch.equal(quantizer.embedding.weight, codes.flip(0))
    assert (quantizer.dim, quantizer.max_age, quantizer.seed) == (-1, None, VectorQuantizer(4, 8, seed=3).seed)
    stack = ResidualVQ.from_codebooks([codes.half()] * 2, dim=2, dropout=0.5, commitment=2)
    assert (stack.dim, stack.dropout, stack.num_stages, stack.stages[1].commitment) == (2, 0.5, 2, 2)
    assert stack.stages[1].embedding.weight.dtype == torch.float32


@pytest.mark.parametrize(
    ("books", "error", "message"),
    [
        ([], ValueError, "one or more .* got none"),
        (noise(8, 4), ValueError, r"codebooks\[0\] must be \(K, D\) and not empty, got shape \(4,\)"),
        ([noise(8, 4), noise(9, 4)], ValueError, r"same shape.*\(8, 4\).*\(9, 4\)"),
        ([noise(2, 1), torch.tensor([[0], [torch.nan]])], ValueError, r"codebooks\[1\] must be finite, but code 1 is"),
        ([noise(8, 4).long()], TypeError, "must be a floating-point tensor, got torch.int64"),
    ],
)
def test_bad_codebooks_are_named(books, error, message):
    with pytest.raises(error, match=message):
        ResidualVQ.from_codebooks(books)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [
        lambda: VQ(4, 8, init_mode="first", max_age=0),
        lambda: VectorQuantizer(4, 8, max_age=0),
        lambda: ResidualVQ(4, 8, 2, update="gradient", dropout=1, max_age=0),
    ],
)
def test_frozen_codes_stay_until_they_are_let_go_and_the_input_still_learns(make):
    quantizer = make()
    optimiser = torch.optim.SGD([*quantizer.parameters(), nn.Parameter(torch.ones(1))], 0.1, weight_decay=0.1)
    for parameter in quantizer.parameters():
        parameter.grad = torch.zeros_like(parameter)

    def train():
        for seed in range(3):
            x = (noise(20, 4, seed=seed) + 5).requires_grad_()
            _, _, *loss = result = quantizer(x)
            sum(loss, 0 * result[0].sum()).backward()
            optimiser.step()
            assert x.grad.any()
        return {key: value.clone() for key, value in quantizer.state_dict().items() if key.endswith(("weight", "age"))}

    expected = {key: value for key, value in make().state_dict().items() if key.endswith(("weight", "age"))}
    quantizer.freeze().requires_grad_()
    assert "frozen=True" in repr(quantizer)
    torch.testing.assert_close(train(), expected, rtol=0, atol=0)
    quantizer.freeze(False)
    assert max(value.max() for key, value in train().items() if key.endswith("weight")) > 4


def test_a_frozen_stack_still_draws_depths_and_reports_usage():
    quantizer = ResidualVQ.from_codebooks(noise(2, 8, 4), freeze=True, dropout=1, decay=0)
    assert {int((quantizer(noise(1, 4)).indices >= 0).sum()) for _ in range(20)} == {1, 2}
    assert quantizer.perplexity().tolist() == [1, 1]
    assert torch.equal(quantizer.stages[1].embedding.weight, noise(2, 8, 4)[1])


ROUTES = {
    "data.copy_": lambda q, codes: q.embedding.weight.data.copy_(codes),
    "data =": lambda q, codes: setattr(q.embedding.weight, "data", codes),
    "one row": lambda q, codes: q.embedding.weight.data[3].zero_(),
    "a new parameter": lambda q, codes: setattr(q.embedding, "weight", nn.Parameter(codes)),
    "a new embedding": lambda q, codes: setattr(q, "embedding", nn.Embedding.from_pretrained(codes)),
    "nn.init": lambda q, codes: nn.init.uniform_(q.embedding.weight),
    "strict=False": lambda q, codes: q.load_state_dict({"embedding.weight": codes}, strict=False),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("frozen_at_first", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: VectorQuantizer(4, 8),
        lambda: VectorQuantizer(4, 8, init_mode="normal"),
        lambda: VectorQuantizer(4, 8, update="gradient"),
        lambda: VQ(4, 8),
        lambda: VQ(4, 8, init_mode="first"),
    ],
)
def test_codes_that_were_set_or_loaded_are_kept(make, frozen_at_first, route):
    quantizer = make()
    ROUTES[route](quantizer, noise(8, 4))
    codes = quantizer.embedding.weight.detach().clone()
    for frozen in (frozen_at_first, False, False):
        quantizer.freeze(frozen)(noise(2, 4, seed=1))
    torch.testing.assert_close(quantizer.embedding.weight, codes, rtol=0, atol=0.2)


def test_loaded_codes_train_as_published_ones_do():
    books = noise(2, 8, 4)
    loaded = ResidualVQ(4, 8, 2)
    loaded.load_state_dict({f"stages.{n}.embedding.weight": codes for n, codes in enumerate(books)}, strict=False)
    assert_state(trained(loaded), trained(ResidualVQ.from_codebooks(books)).state_dict())


def test_untouched_codes_still_start_from_the_batch():
    loaded = VectorQuantizer(4, 8)
    loaded.load_state_dict(VectorQuantizer(4, 8, seed=5).state_dict())
    for quantizer in (loaded, VectorQuantizer(4, 8, update="gradient").bfloat16().half().double()):
        quantizer(noise(50, 4) + 100)
        assert quantizer.embedding.weight.min() > 90


def checkpointed_gradient(quantizer, reentrant):
    """With None for ``reentrant``, the gradient of the plain call."""

    def block(x):
        values, _, *loss = quantizer(x)
        return sum(loss, values.tanh().square().mean())

    x = noise(50, 4, seed=1).requires_grad_()
    (block(x) if reentrant is None else checkpoint(block, x, use_reentrant=reentrant)).backward()
    return x.grad


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("name", ["VQ", "VectorQuantizer", "ResidualVQ"])
def test_activation_checkpointing_is_refused_unless_the_codes_are_frozen(name, reentrant):
    plain, wrapped = trained(MAKERS[name]()), trained(MAKERS[name]())
    checkpointed_gradient(plain, None)
    with pytest.raises(RuntimeError, match=r"activation checkpointing.*outside the checkpointed function"):
        checkpointed_gradient(wrapped, reentrant)
    assert_state(wrapped, plain.state_dict())
    assert torch.equal(checkpointed_gradient(wrapped.freeze(), reentrant), checkpointed_gradient(plain.freeze(), None))
    assert_state(wrapped, plain.state_dict())


def test_a_frozen_stack_refuses_to_draw_its_depth_twice():
    with pytest.raises(RuntimeError, match="could draw another depth"):
        checkpointed_gradient(ResidualVQ.from_codebooks(noise(2, 8, 4), freeze=True, dropout=1), reentrant=True)
