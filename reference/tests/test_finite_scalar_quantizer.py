import math
import re

import pytest
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from audioref import FiniteScalarQuantizer

LEVELS = [8, 5, 6, 3]


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


class AllCalls(torch.nn.Module):
    def __init__(self, levels):
        super().__init__()
        self.quantizer = FiniteScalarQuantizer(levels)

    def forward(self, x, mask):
        return *self.quantizer(x), self.quantizer.decode(self.quantizer.encode(x, mask))


def batch(length, channels=4):
    return noise(2, channels, length), noise(2, length) > -1


def test_values_indices_and_gradients_equal_vector_quantize_pytorchs():
    peer = pytest.importorskip("vector_quantize_pytorch").FSQ(LEVELS)
    x = noise(2, 500, 4).requires_grad_()
    values, indices, loss = FiniteScalarQuantizer(LEVELS, dim=-1)(x)
    their_values, their_indices = peer(x)
    torch.testing.assert_close((values, indices), (their_values, their_indices.long()))
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (values, their_values)))
    assert loss == 0


@pytest.mark.parametrize("count", [2, 3, 4, 5, 8, 999, 1000])
def test_a_channel_takes_each_of_its_levels_in_order_and_no_other(count):
    x = torch.cat([torch.tensor([-math.inf]), torch.linspace(-6, 6, 20001), torch.tensor([math.inf])])
    quantizer = FiniteScalarQuantizer([count], dim=-1)
    values, indices, _ = quantizer(x[:, None])
    assert indices.unique_consecutive().tolist() == list(range(count))
    assert torch.equal(values.unique(), (torch.arange(count) - count // 2) / (count // 2))
    assert quantizer(torch.zeros(1)).values == 0


def test_two_levels_split_at_zero():
    assert FiniteScalarQuantizer([2]).encode(torch.tensor([[-0.01], [0.01]])).tolist() == [0, 1]


def test_the_first_channel_is_the_lowest_digit():
    assert FiniteScalarQuantizer([3, 5]).decode(torch.tensor([0, 1, 3, 14])).tolist() == [
        [-1, -1],
        [0, -1],
        [-1, -0.5],
        [1, 1],
    ]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("levels", [LEVELS, [2] * 53, [513] * 5])
def test_tokens_decode_to_the_values_and_never_collide(dtype, levels):
    quantizer, x = FiniteScalarQuantizer(levels).to(dtype), noise(2, len(levels), 300).to(dtype)
    with torch.autocast("cpu", torch.bfloat16):
        values, indices, _ = quantizer(x)
    torch.testing.assert_close(quantizer.decode(indices), values, atol=0, rtol=0)
    assert values.dtype == dtype
    assert len(indices.unique()) == len(values.mT.flatten(0, 1).double().unique(dim=0))
    assert 0 <= indices.min() <= indices.max() < quantizer.num_tokens
    assert torch.equal(quantizer.encode(x), indices)
    if dtype != torch.float64:
        assert torch.equal(FiniteScalarQuantizer(levels).encode(x.float()), indices)
    assert quantizer.state_dict() == {}


def test_padding_gets_no_token_value_or_gradient():
    quantizer, (x, mask) = FiniteScalarQuantizer([8, 5, 2, 3]), batch(30)
    padded = x.masked_fill(~mask[:, None], math.nan).requires_grad_()
    values, indices, _ = quantizer(padded, mask)
    assert torch.equal(indices, quantizer.encode(x).masked_fill(~mask, -1))
    assert torch.equal(values, quantizer(x).values * mask[:, None])
    assert torch.equal(quantizer.decode(indices), values)
    assert torch.equal(torch.autograd.grad(values.sum(), padded)[0] != 0, mask[:, None].expand_as(x))


def test_nan_shows_in_the_values_and_gives_a_token_in_range():
    values, indices, _ = FiniteScalarQuantizer([3, 3])(torch.tensor([[math.nan, 9]]))
    assert values.isnan().tolist() == [[True, False]]
    assert indices.tolist() == [7]


def test_averaging_or_emptying_a_model_changes_no_token():
    quantizer, x = FiniteScalarQuantizer([7, 5, 6, 3]), noise(2, 4, 300)
    averaged = AveragedModel(quantizer, multi_avg_fn=get_ema_multi_avg_fn(0.9), use_buffers=True)
    for _ in range(50):
        averaged.update_parameters(quantizer)
    with torch.device("meta"):
        emptied, assigned = FiniteScalarQuantizer([7, 5, 6, 3]), FiniteScalarQuantizer([7, 5, 6, 3])
    for other in (averaged.module, emptied.to_empty(device="cpu"), assigned):
        for buffer in other.buffers():
            buffer.fill_(9)
        torch.testing.assert_close(other(x), quantizer(x), atol=0, rtol=0)
        assert torch.equal(other.decode(quantizer.encode(x)), quantizer(x).values)


def test_nothing_is_read_back_from_the_device():
    assert all(y.is_meta for y in AllCalls(LEVELS).to("meta")(*(tensor.to("meta") for tensor in batch(9))))


def dynamic_length():
    length = torch.export.Dim("length", min=2, max=10**6)
    return {2: length}, {1: length}


def test_it_exports_and_compiles_with_a_dynamic_length():
    model = AllCalls(LEVELS).eval()
    exported = torch.export.export(model, batch(9), dynamic_shapes=dynamic_length()).module()
    for graph in exported, torch.compile(model, backend="eager", fullgraph=True, dynamic=True):
        torch.testing.assert_close(graph(*batch(50)), model(*batch(50)), atol=0, rtol=0)


@pytest.mark.skipif(torch.__version__ < "2.6", reason="needs the ONNX exporter that is built on torch.export")
def test_onnxruntime_gives_the_same_tokens_and_values(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    model, path = AllCalls(LEVELS * 5).eval(), str(tmp_path / "fsq.onnx")  # more tokens than an int32 can count
    torch.onnx.export(model, batch(9, 20), path, dynamo=True, dynamic_shapes=dynamic_length())
    x, mask = batch(50, 20)
    outputs = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy(), "mask": mask.numpy()})
    torch.testing.assert_close([torch.from_numpy(y) for y in outputs], list(model(x, mask)), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda q: FiniteScalarQuantizer(8), TypeError, "levels must be a sequence"),
        (lambda q: FiniteScalarQuantizer([]), ValueError, "at least 2 tokens"),
        (lambda q: FiniteScalarQuantizer([2] * 54), ValueError, "at most 2**53"),
        (lambda q: FiniteScalarQuantizer([5, 1]), ValueError, "levels must be at least 2, got 1"),
        (lambda q: FiniteScalarQuantizer([1001]), ValueError, "levels must be at most 1000, got 1001"),
        (lambda q: q(noise(2, 9, 4)), ValueError, "x of shape (2, 9, 4) must have size 4 on axis 1"),
        (lambda q: q(noise(2, 4).long()), TypeError, "x must be a floating-point tensor"),
        (lambda q: q(noise(2, 4, 9), torch.tensor([9, 5])), TypeError, "mask must be a bool tensor"),
        (lambda q: q(noise(2, 4, 9), noise(9) > 0), ValueError, "without axis 1, got (9,)"),
        (lambda q: q.decode(torch.tensor([720])), ValueError, "between -1 and the last token, 719, got 720"),
        (lambda q: q.decode(torch.tensor([-2])), ValueError, "got -2"),
        (lambda q: q.decode(torch.tensor([1.0])), TypeError, "indices must be an integer tensor"),
        (lambda q: q.decode(torch.tensor(1)), ValueError, "too few axes"),
    ],
)
def test_a_bad_argument_is_named(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call(FiniteScalarQuantizer(LEVELS))
