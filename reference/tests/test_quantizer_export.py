"""Evaluation under torch.export, torch.compile and ONNX, at a real size and with a dynamic batch and length."""

import io

import pytest
import torch
from torch import nn

from audioref import VQ, ResidualVQ, VectorQuantizer, nearest_code

pytestmark = pytest.mark.skipif(torch.__version__ < "2.14", reason="export is tested from torch 2.14")

BATCH, LENGTH = torch.export.Dim("batch"), torch.export.Dim("length")
SHAPES = ({0: BATCH, 2: LENGTH}, {0: BATCH, 1: LENGTH})


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


# Far from the origin, where float32 scores would choose wrongly.
BOOKS = torch.stack([noise(1024, 128) + 100, noise(1024, 128, seed=1)])


class EveryCall(nn.Module):
    def __init__(self):
        super().__init__()
        self.stack = ResidualVQ.from_codebooks(BOOKS)
        self.single = VectorQuantizer.from_codebook(BOOKS[0], update="gradient")
        self.implicit = VQ(128, 1024)

    def forward(self, x, mask):
        tokens, token = self.stack.encode(x, depth=1), self.single.encode(x)
        decoded = self.stack.decode(tokens), self.single.decode(token)
        return *self.stack(x), *self.single(x, mask), *self.implicit(x), tokens, token, *decoded


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def batch(size, length):
    return noise(size, 128, length, seed=length) + 100, noise(size, length) < 0.5


def exported(module, example, shapes):
    return torch.export.export(module, example, dynamic_shapes=shapes).module()


def compiled(module, example, shapes):
    return torch.compile(module, fullgraph=True, dynamic=True, backend="aot_eager")


def in_onnxruntime(module, example, shapes):
    pytest.importorskip("onnxscript")
    return session_of(torch.onnx.export(module, example, dynamic_shapes=shapes).model_proto.SerializeToString())


def traced_to_onnx(module, example, shapes):
    pytest.importorskip("onnx")
    file, axes = io.BytesIO(), {"x": {0: "batch", 2: "length"}, "mask": {0: "batch", 1: "length"}}
    torch.onnx.export(module, example, file, dynamo=False, input_names=list(axes), dynamic_axes=axes)
    return session_of(file.getvalue())


def session_of(model):
    session = pytest.importorskip("onnxruntime").InferenceSession(model)

    def run(*inputs):
        feed = {slot.name: each.numpy() for slot, each in zip(session.get_inputs(), inputs, strict=True)}
        results = tuple(map(torch.from_numpy, session.run(None, feed)))
        return results if len(results) > 1 else results[0]

    return run


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("convert", [exported, compiled, in_onnxruntime, traced_to_onnx])
@torch.no_grad()
def test_every_call_gives_the_eager_result_at_other_sizes(convert):
    module = EveryCall().eval()
    converted = convert(module, batch(2, 50), SHAPES)
    x, mask = batch(3, 250)
    for inputs in ((x, mask), batch(2, 7), (x, torch.zeros_like(mask))):
        torch.testing.assert_close(converted(*inputs), module(*inputs), rtol=1e-5, atol=0)


@pytest.mark.parametrize("convert", [exported, compiled, in_onnxruntime])
def test_near_ties_equal_codes_and_nan_fall_as_defined(convert):
    codebook = noise(40, 8) + 1000
    codebook[7], codebook[[20, 30]] = torch.nan, codebook[10].clone()
    x = torch.cat([codebook, (codebook + codebook.roll(1, 0)) / 2 + 1e-4 * noise(40, 8, seed=1), codebook[:1] / 0])
    converted = convert(Calling(lambda x: nearest_code(x, codebook)).eval(), (x[:5],), ({0: LENGTH},))
    assert torch.equal(converted(x), nearest_code(x, codebook, "definition"))


@pytest.mark.parametrize("index", [-2, 8])
@pytest.mark.parametrize("convert", [exported, compiled])
def test_an_index_out_of_range_is_still_refused(convert, index):
    converted = convert(Calling(VectorQuantizer(4, 8).decode), (torch.tensor([0, 1]),), None)
    with pytest.raises((ValueError, IndexError), match=r"between -1 and 7|out of range"):
        converted(torch.tensor([0, index]))


def test_compiled_training_keeps_step_with_eager_training():
    eager, wrapped = (VectorQuantizer(4, 8, max_age=0) for _ in range(2))
    step = torch.compile(wrapped, backend="aot_eager")
    for seed in range(3):
        x = noise(30, 4, seed=seed) + 3 * seed
        torch.testing.assert_close(step(x), eager(x))
    torch.testing.assert_close(wrapped.state_dict(), eager.state_dict())
