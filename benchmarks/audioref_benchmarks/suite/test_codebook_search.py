"""Codebook search beside faiss, vector-quantize-pytorch, the plain recipe, and a matrix product as the limit."""

import functools
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import pytest
import torch
from torch import Tensor

from audioref import nearest_code
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.matrix_product import time_matrix_product
from audioref_benchmarks.suite.shared import on_cpu, on_cuda, peer, role_of
from audioref_benchmarks.suite.signals import nearest_in_float64, noise_codes, trained_codes
from audioref_conformance import Subject
from audioref_conformance.engine import simulated

pytestmark = pytest.mark.kind("codebook_search")
Search = Callable[[Tensor], Any]


class Case(NamedTuple):
    rows: int
    codes: int
    dim: int
    trained: bool = False

    def __str__(self) -> str:
        return f"N={self.rows} K={self.codes} D={self.dim}" + (", a trained codebook" if self.trained else "")


CASES = [
    Case(32768, 1024, 8),
    Case(32768, 512, 64),
    Case(16384, 1024, 128),
    Case(2048, 8192, 256),
    Case(32768, 1024, 8, trained=True),
    Case(16384, 1024, 128, trained=True),
]
OFFSET = 100


@functools.lru_cache(maxsize=2 * len(CASES))
def problem(case: Case, offset: int) -> tuple[Tensor, Tensor, Tensor]:
    """Rows (N, D), codes (K, D) and the right answers (N,)."""
    make = trained_codes if case.trained else noise_codes
    x, codebook = (tensor + offset for tensor in make(case.rows, case.codes, case.dim))
    return x, codebook, nearest_in_float64(x, codebook)


def faiss_search(codebook: Tensor) -> Search:
    faiss = peer("faiss")
    faiss.omp_set_num_threads(torch.get_num_threads())
    index = faiss.IndexFlatL2(codebook.shape[1])
    index.add(codebook.numpy())
    return lambda x: torch.from_numpy(index.search(x.numpy(), 1)[1][:, 0])


def vqp_search(codebook: Tensor) -> Search:
    library = peer("vector_quantize_pytorch")
    quantizer = library.VectorQuantize(codebook.shape[1], len(codebook)).to(codebook.device).eval()
    quantizer.codebook = codebook
    return torch.no_grad()(lambda x: quantizer(x[None])[1][0])


def plain_search(codebook: Tensor) -> Search:
    return lambda x: torch.cat([torch.cdist(rows, codebook).min(1).indices for rows in x.split(10_000)])


def backend_search(backend: str) -> Callable[[Tensor], Search]:
    return lambda codebook: functools.partial(nearest_code, codebook=codebook, backend=backend)


def under_tf32(prepare: Callable[[Tensor], Search]) -> Callable[[Tensor], Search]:
    def search(x: Tensor, codebook: Tensor) -> Any:
        torch.set_float32_matmul_precision("high")
        try:
            return prepare(codebook)(x)
        finally:
            torch.set_float32_matmul_precision("highest")

    return lambda codebook: functools.partial(search, codebook=codebook)


GPU_CONTENDERS = {
    "audioref, triton backend": backend_search("triton"),
    "audioref, shortlist backend": backend_search("shortlist"),
    "audioref, shortlist backend, TF32": under_tf32(backend_search("shortlist")),
    "plain recipe, TF32": under_tf32(plain_search),
}
CONTENDERS = {
    "audioref": backend_search("auto"),
    "audioref, torch backend": backend_search("torch"),
    "faiss IndexFlatL2": faiss_search,
    "vector-quantize-pytorch": vqp_search,
    "plain recipe": plain_search,
    **GPU_CONTENDERS,
}
ONLY_ON = {"faiss IndexFlatL2": [on_cpu]} | {name: [on_cuda] for name in GPU_CONTENDERS}


def labels(case: Case, device: str) -> dict[str, Any]:
    return {"group": "codebook search", "case": str(case), "device": device}


def time_search(
    measure: Measure, case: Case, device: str, contender: str, role: str, prepare: Callable[[Tensor], Search]
) -> None:
    size = case if measure.timed else case._replace(rows=256, codes=256)
    for offset, label in ((0, "wrong (%)"), (OFFSET, f"wrong at offset {OFFSET} (%)")):
        x, codebook, answers = problem(size, offset)
        work = functools.partial(prepare(codebook.to(device)), x.to(device))
        indices = work() if offset else measure(work, contender=contender, role=role, **labels(case, device))
        measure.figures[label] = 100 * (torch.as_tensor(indices).cpu().flatten() != answers).double().mean().item()
        if role != "subject" and contender.startswith("audioref"):
            assert measure.figures[label] == 0


@pytest.mark.beside_subjects
@pytest.mark.parametrize("contender", [pytest.param(name, marks=ONLY_ON.get(name, [])) for name in CONTENDERS])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_search(measure: Measure, case: Case, device: str, contender: str) -> None:
    if "triton" in contender and simulated.is_on():
        pytest.skip("the Triton kernel, which needs a real GPU")
    time_search(measure, case, device, contender, role_of(contender), CONTENDERS[contender])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_search_of_subject(measure: Measure, case: Case, device: str, subject: Subject) -> None:
    if subject.traits["dim"] not in (None, case.dim) or subject.traits["metric"] != "euclidean":
        pytest.skip("the cases that its `dim` or `metric` rules out")
    time_search(measure, case, device, subject.name, "subject", lambda codebook: lambda x: subject(x, codebook))


@pytest.mark.beside_subjects
@pytest.mark.parametrize("case", CASES, ids=str)
def test_matrix_product(measure: Measure, case: Case, device: str) -> None:
    time_matrix_product(measure, (case.rows, case.codes, case.dim), **labels(case, device))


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
def test_growth(measure: Measure, rows: int, backend: str) -> None:
    x, codebook = torch.randn(rows if measure.timed else 100, 64), torch.randn(1024, 64)
    contender, role = ("audioref", "reference") if backend == "auto" else ("audioref, torch backend", "peer")
    row: dict[str, Any] = {
        "case": f"N={rows:,} K=1024 D=64",
        "contender": contender,
        "role": role,
        "size_label": "rows",
    }
    indices = measure(lambda: nearest_code(x, codebook, backend), group="codebook search: growth", size=rows, **row)
    assert indices.shape == (len(x),)
    if measure.timed and rows == 1_000_000 and sys.platform == "linux":
        # In a new process, whose allocator holds no freed memory to hide the peak in.
        peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, str(rows), backend])
        measure.figures["peak memory beyond the result (MiB)"] = float(peak)
