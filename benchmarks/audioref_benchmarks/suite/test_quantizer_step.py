"""A quantiser's training step, forward and backward, beside vector-quantize-pytorch's and a matrix product."""

import pytest
import torch

from audioref import VectorQuantizer, nearest_code
from audioref_benchmarks.suite.matrix_product import time_matrix_product

# Frames in each of 8 items, codes, vector size, and how far the data lies from the origin.
CASES = [(1024, 1024, 8, 0), (1024, 512, 64, 0), (750, 1024, 128, 0), (1024, 512, 64, 100)]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def reference(size, dim, update):
    module = VectorQuantizer(dim, size, -1, update=update, init_mode="first", max_age=None)
    return {"module": module, "codebook": lambda: module.embedding.weight}


def vector_quantize_pytorch(size, dim, update):
    """Set to do the reference's work: a start from data, straight-through, no revival."""
    library = pytest.importorskip("vector_quantize_pytorch")
    learning = {"ema_update": update == "ema", "learnable_codebook": update == "gradient"}
    module = library.VectorQuantize(
        dim, size, decay=0.99, kmeans_init=True, kmeans_iters=1, rotation_trick=False, **learning
    )
    return {"module": module, "codebook": lambda: module.codebook}


CONTENDERS = {"audioref": ("reference", reference), "vector-quantize-pytorch": ("peer", vector_quantize_pytorch)}


def row(case, device, update):
    frames, size, dim, offset = case
    return {
        "group": f"quantiser: a training step, {'moving-average' if update == 'ema' else 'gradient'} codebook",
        "case": f"N={8 * frames} K={size} D={dim}" + (f", offset {offset}" if offset else ""),
        "device": device,
    }


def time_step(measure, case, device, update, contender, role, make, layout="BTD", metric="euclidean"):
    frames, size, dim, offset = case
    frames, size = (frames, size) if measure.timed else (16, 32)
    torch.manual_seed(0)
    quantizer = make(size, dim)
    module = quantizer["module"].to(device)
    forward, axis = quantizer.get("forward", module), layout.index("D")
    positions = {2: (8 * frames,), 3: (8, frames), 4: (8, frames // 2, 2)}[len(layout)]

    def batch():
        return (torch.randn(*positions, dim, device=device) + offset).movedim(-1, axis).contiguous().requires_grad_()

    def step(x):
        module.zero_grad()
        x.grad = None
        values, indices, *losses = forward(x)
        sum((loss for loss in losses if loss is not None), values.sum()).backward()
        return indices

    step(batch())  # The start from data isn't part of a step.
    x = batch()
    measure(lambda: step(x), contender=contender, role=role, **row(case, device, update))
    measure.rate("vectors per second", 8 * frames)

    x, codebook = batch(), quantizer["codebook"]().detach().clone()
    rows = quantizer.get("project_in", torch.clone)(x).detach().movedim(axis, -1).flatten(0, -2)
    if metric == "cosine":
        rows, codebook = (torch.nn.functional.normalize(tensor) for tensor in (rows, codebook))
    wrong = codebook[step(x).flatten()] != codebook[nearest_code(rows, codebook)]
    measure.figures["wrong answers (%)"] = 100 * wrong.any(1).double().mean().item()
    assert x.grad.isfinite().all()
    assert role != "reference" or not wrong.any()


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("update", ["ema", "gradient"])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_step(measure, case, device, update, contender):
    role, make = CONTENDERS[contender]
    time_step(measure, case, device, update, contender, role, lambda size, dim: make(size, dim, update))


@pytest.mark.parametrize("update", ["ema", "gradient"])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_matrix_product(measure, case, device, update):
    frames, size, dim, _ = case
    time_matrix_product(measure, (8 * frames, size, dim), **row(case, device, update))


@pytest.mark.subjects("quantizer")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_step_of_subject(measure, case, device, subject):
    traits = subject.traits

    def make(size, dim):
        return subject(dim, size, traits["data_init"] != "never", traits["revival"] == "always")

    time_step(
        measure, case, device, traits["update"], subject.name, "subject", make, traits["layout"], traits["metric"]
    )
