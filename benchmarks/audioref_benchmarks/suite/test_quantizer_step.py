"""A quantiser's training step, forward and backward, beside vector-quantize-pytorch's and a matrix product."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pytest
import torch
from torch import Tensor, nn

from audioref import ResidualVQ, VectorQuantizer
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.matrix_product import time_matrix_product
from audioref_benchmarks.suite.shared import count_on_simulated_gpu, peer, role_of
from audioref_benchmarks.suite.signals import nearest_in_float64, noise_codes, trained_codes
from audioref_conformance import Subject

pytestmark = pytest.mark.kind("quantizer")
# From the number of codes and their size, what a `quantizer` adapter returns.
Make = Callable[[int, int], Mapping[str, Any]]
ITEMS, STAGES = 8, 8


class Case(NamedTuple):
    """``frames`` in each item, and how far the data lies from the origin."""

    frames: int
    size: int
    dim: int
    offset: int = 0
    clustered: bool = False

    def __str__(self) -> str:
        data = ", clustered" if self.clustered else f", offset {self.offset}" if self.offset else ""
        return f"N={ITEMS * self.frames} K={self.size} D={self.dim}{data}"

    def batch(self, seed: int, layout: str, device: str) -> Tensor:
        make = trained_codes if self.clustered else noise_codes
        rows = make(ITEMS * self.frames, self.size, self.dim, seed)[0] + self.offset
        positions = {2: (-1,), 3: (ITEMS, -1), 4: (ITEMS, -1, 2)}[len(layout)]
        x = rows.reshape(*positions, self.dim).movedim(-1, layout.index("D"))
        return x.contiguous().to(device).requires_grad_()


CODEC = Case(750, 1024, 128)
CASES = [Case(1024, 1024, 8), Case(1024, 512, 64), CODEC, Case(1024, 512, 64, 100), CODEC._replace(clustered=True)]
GROUPS = {"ema": "moving-average codebook", "gradient": "gradient codebook", "revival": "moving average with revival"}


def reference(update: str, size: int, dim: int) -> dict[str, Any]:
    learning = "gradient" if update == "gradient" else "ema"
    module = VectorQuantizer(
        dim, size, -1, update=learning, init_mode="first", max_age=100 if update == "revival" else None
    )
    return {"module": module, "codebook": lambda: module.embedding.weight}


def peer_settings(update: str) -> dict[str, Any]:
    """Those at which it does the reference's work: a start from data, and a straight-through gradient."""
    learning = {"ema_update": update != "gradient", "learnable_codebook": update == "gradient"}
    revival = {"threshold_ema_dead_code": 2 if update == "revival" else 0}
    return {"decay": 0.99, "kmeans_init": True, "kmeans_iters": 1, "rotation_trick": False, **learning, **revival}


def vector_quantize_pytorch(update: str, size: int, dim: int) -> dict[str, Any]:
    module = peer("vector_quantize_pytorch").VectorQuantize(dim, size, **peer_settings(update))
    return {"module": module, "codebook": lambda: module.codebook}


CONTENDERS = {"audioref": reference, "vector-quantize-pytorch": vector_quantize_pytorch}


def labels(case: Case, device: str, update: str) -> dict[str, Any]:
    group = f"quantiser: a training step, {GROUPS.get(update, f'{update} codebook')}"
    return {"group": group, "case": str(case), "device": device}


def train_step(module: nn.Module, forward: Callable[[Tensor], Any], x: Tensor) -> Tensor:
    module.zero_grad()
    x.grad = None
    values, indices, *losses = forward(x)
    sum((loss.sum() for loss in losses if loss is not None), values.sum()).backward()
    return indices


def started(make: Make, case: Case, layout: str, device: str) -> tuple[Mapping[str, Any], Callable[[Tensor], Tensor]]:
    """A quantiser and its step, after the start from data, which isn't part of a step."""
    torch.manual_seed(0)
    quantizer = make(case.size, case.dim)
    module = quantizer["module"].to(device)
    step = functools.partial(train_step, module, quantizer.get("forward", module))
    step(case.batch(0, layout, device))
    return quantizer, step


def steady_step(make: Make, case: Case, layout: str, device: str) -> Callable[[], Tensor]:
    return functools.partial(started(make, case, layout, device)[1], case.batch(1, layout, device))


def sized(measure: Measure, case: Case) -> Case:
    return case if measure.timed else case._replace(frames=16, size=32)


def time_step(measure: Measure, case: Case, make: Make, layout: str, metric: str, /, **row: Any) -> None:
    quantizer, step = started(make, case, layout, row["device"])
    measure(functools.partial(step, case.batch(1, layout, row["device"])), **row)
    measure.rate("vectors per second", ITEMS * case.frames)

    x, codebook = case.batch(2, layout, row["device"]), quantizer["codebook"]().detach().clone()
    rows = quantizer.get("project_in", torch.clone)(x).detach().movedim(layout.index("D"), -1).flatten(0, -2)
    if metric == "cosine":
        rows, codebook = (nn.functional.normalize(tensor) for tensor in (rows, codebook))
    wrong = codebook[step(x).flatten()] != codebook[nearest_in_float64(rows, codebook)]
    measure.figures["wrong answers (%)"] = 100 * wrong.any(1).double().mean().item()
    assert x.grad is not None, "the input got no gradient"
    assert row["role"] != "reference" or not wrong.any()


STEPS = pytest.mark.parametrize(
    ("case", "update"),
    [
        *(pytest.param(case, "ema", marks=pytest.mark.beside_subjects) for case in CASES),
        *(pytest.param(case, "gradient", marks=pytest.mark.beside_subjects) for case in CASES),
        (CODEC, "revival"),
    ],
    ids=str,
)


@pytest.mark.parametrize("contender", CONTENDERS)
@STEPS
def test_step(measure: Measure, case: Case, device: str, update: str, contender: str) -> None:
    make, work = functools.partial(CONTENDERS[contender], update), sized(measure, case)
    row = labels(case, device, update) | {"contender": contender, "role": role_of(contender)}
    time_step(measure, work, make, "BTD", "euclidean", **row)
    count_on_simulated_gpu(measure, functools.partial(steady_step, make, work, "BTD"))


@STEPS
def test_matrix_product(measure: Measure, case: Case, device: str, update: str) -> None:
    time_matrix_product(measure, (ITEMS * case.frames, case.size, case.dim), **labels(case, device, update))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_step_of_subject(measure: Measure, case: Case, device: str, subject: Subject) -> None:
    traits, work = subject.traits, sized(measure, case)

    def make(size: int, dim: int) -> Mapping[str, Any]:
        return subject(dim, size, traits["data_init"] != "never", traits["revival"] == "always")

    row = labels(case, device, traits["update"]) | {"contender": subject.name, "role": "subject"}
    time_step(measure, work, make, traits["layout"], traits["metric"], **row)
    with contextlib.suppress(Exception):  # Its time on the CPU stands, even if it can't run on a GPU.
        count_on_simulated_gpu(measure, functools.partial(steady_step, make, work, traits["layout"]))


def residual_stack(contender: str, size: int, dim: int) -> dict[str, Any]:
    if contender == "audioref":
        return {"module": ResidualVQ(dim, size, STAGES, -1, init_mode="first")}
    library = peer("vector_quantize_pytorch")
    return {
        "module": library.ResidualVQ(dim=dim, codebook_size=size, num_quantizers=STAGES, **peer_settings("revival"))
    }


@pytest.mark.kind("residual_quantizer")
@pytest.mark.parametrize("contender", CONTENDERS)
def test_residual_step(measure: Measure, device: str, contender: str) -> None:
    case = sized(measure, CODEC)
    prepare = functools.partial(steady_step, functools.partial(residual_stack, contender), case, "BTD")
    group = f"residual quantiser: a training step of {STAGES} stages, with revival"
    indices = measure(
        prepare(device), group=group, case=str(CODEC), contender=contender, role=role_of(contender), device=device
    )
    assert indices.numel() == STAGES * ITEMS * case.frames
    count_on_simulated_gpu(measure, prepare)
