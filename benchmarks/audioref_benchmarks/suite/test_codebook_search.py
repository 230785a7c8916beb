"""Codebook search beside faiss, vector-quantize-pytorch, the plain recipe, and a matrix product as the limit."""

import functools
import subprocess
import sys

import pytest
import torch

from audioref import nearest_code
from audioref_benchmarks.suite.matrix_product import time_matrix_product

SHAPES = [(32768, 1024, 8), (32768, 512, 64), (16384, 1024, 128), (8192, 8192, 256)]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
OFFSET = 100


@functools.lru_cache(maxsize=2)
def problem(shape, offset):
    """Rows, codes and the right answers. These come from float64 distances, without the reference."""
    generator = torch.Generator().manual_seed(0)
    x, codebook = (torch.randn(count, shape[2], generator=generator) + offset for count in shape[:2])
    codes = codebook.double() - offset
    answers = [torch.cdist(rows.double() - offset, codes).argmin(1) for rows in x.split(1024)]
    return x, codebook, torch.cat(answers)


def faiss_search(codebook):
    faiss = pytest.importorskip("faiss")
    if codebook.is_cuda:
        pytest.skip("faiss-cpu has no CUDA index")
    faiss.omp_set_num_threads(torch.get_num_threads())
    index = faiss.IndexFlatL2(codebook.shape[1])
    index.add(codebook.numpy())
    return lambda x: torch.from_numpy(index.search(x.numpy(), 1)[1][:, 0])


def vqp_search(codebook):
    library = pytest.importorskip("vector_quantize_pytorch")
    quantizer = library.VectorQuantize(codebook.shape[1], len(codebook)).to(codebook.device).eval()
    quantizer.codebook = codebook
    return torch.no_grad()(lambda x: quantizer(x[None])[1][0])


def plain_search(codebook):
    return lambda x: torch.cat([torch.cdist(rows, codebook).min(1).indices for rows in x.split(10_000)])


def triton_search(codebook):
    if not codebook.is_cuda:
        pytest.skip("the Triton kernel needs a CUDA GPU")
    return functools.partial(nearest_code, codebook=codebook, backend="triton")


CONTENDERS = {
    "audioref": ("reference", lambda codebook: functools.partial(nearest_code, codebook=codebook)),
    "audioref, torch backend": ("peer", lambda c: functools.partial(nearest_code, codebook=c, backend="torch")),
    "audioref, triton backend": ("peer", triton_search),
    "faiss IndexFlatL2": ("peer", faiss_search),
    "vector-quantize-pytorch": ("peer", vqp_search),
    "plain recipe": ("peer", plain_search),
}


def row(shape, device):
    return {"group": "codebook search", "case": "N={} K={} D={}".format(*shape), "device": device}


def time_search(measure, shape, device, contender, role, prepare):
    size = shape if measure.timed else (shape[0] // 64, *shape[1:])
    for offset, label in ((0, "wrong (%)"), (OFFSET, f"wrong at offset {OFFSET} (%)")):
        x, codebook, answers = problem(size, offset)
        work = functools.partial(prepare(codebook.to(device)), x.to(device))
        indices = work() if offset else measure(work, contender=contender, role=role, **row(shape, device))
        measure.figures[label] = 100 * (torch.as_tensor(indices).cpu() != answers).double().mean().item()
        assert not (contender.startswith("audioref") and measure.figures[label])


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_search(measure, shape, device, contender):
    time_search(measure, shape, device, contender, *CONTENDERS[contender])


@pytest.mark.subjects("codebook_search")
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_search_of_subject(measure, shape, subject):
    if subject.traits["dim"] not in (None, shape[2]) or subject.traits["metric"] != "euclidean":
        pytest.skip("its traits rule this case out")
    time_search(measure, shape, "cpu", subject.name, "subject", lambda codebook: lambda x: subject(x, codebook))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_matrix_product(measure, shape, device):
    time_matrix_product(measure, shape, **row(shape, device))


PEAK_MEMORY = """
import re, sys, torch, audioref
def kib(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
x, codebook = torch.randn(int(sys.argv[1]), 64), torch.randn(1024, 64)
audioref.nearest_code(x[:64], codebook, sys.argv[2])
open("/proc/self/clear_refs", "w").write("5")
before = kib("VmRSS")
indices = audioref.nearest_code(x, codebook, sys.argv[2])
print(((kib("VmHWM") - before) * 1024 - indices.nbytes) / 2**20)
"""


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("rows", [10_000, 100_000, 1_000_000])
def test_growth(measure, rows, backend):
    x, codebook = torch.randn(rows if measure.timed else 100, 64), torch.randn(1024, 64)
    contender, role = ("audioref", "reference") if backend == "auto" else ("audioref, torch backend", "peer")
    labels = {"case": f"N={rows:,} K=1024 D=64", "contender": contender, "role": role, "size_label": "rows"}
    indices = measure(lambda: nearest_code(x, codebook, backend), group="codebook search: growth", size=rows, **labels)
    assert indices.shape == (len(x),)
    if measure.timed and rows == 1_000_000 and sys.platform == "linux":
        # In a new process, whose allocator holds no freed memory to hide the peak in.
        peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, str(rows), backend])
        measure.figures["peak memory beyond the result (MiB)"] = float(peak)
