import math
import os
import subprocess
import sys
import textwrap
import threading

import pytest
import torch
from hypothesis import given, settings, strategies as st

from audioref import nearest_code
from audioref.quantization import search
from audioref.quantization.search import threads
from audioref.quantization.search.definition import squared_distances


def cases(rows=300, codes=70, width=9, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x, codebook = (torch.randn(count, width, generator=generator) for count in (rows, codes))
    midpoints = (codebook[torch.arange(rows) % codes] + codebook[(torch.arange(rows) + 1) % codes]) / 2
    sides = 1e4 * (-1) ** torch.arange(max(rows, codes))[:, None]
    return {
        "random": (x, codebook),
        "tied": (x.round(), codebook.round()),
        "midpoints": (midpoints, codebook),
        "duplicated": (x, codebook[torch.arange(codes) % 5]),
        "all codes equal": (x, torch.zeros_like(codebook)),
        "off origin": (x + 1e4, codebook + 1e4),
        "two far clusters": (x + sides[:rows], codebook + sides[:codes]),
        "rows far from codes": (x + 1e6, codebook),
        "float16": ((x + 100).half(), (codebook + 100).half()),
        "bfloat16": (x.bfloat16(), codebook.bfloat16()),
        "mixed dtypes": (x.half(), codebook.double()),
        "finer than float32": (1 + 1e-12 * x.double(), 1 + 1e-12 * codebook.double()),
        "non-contiguous": (x.T.contiguous().T, codebook.repeat_interleave(2, 1)[:, ::2]),
        "tiny": (x * 1e-23, codebook * 1e-23),
        "huge": (x * 1e19, codebook * 1e19),
        "beyond float64 squares": (x.double() * 1e154, codebook.double() * 1e154),
        "below float64 squares": (x.double() * 1e-162, codebook.double() * 1e-162),
        "a few far rows": (x * torch.where(torch.arange(rows) % 7 == 3, 9, 1)[:, None], codebook),
        "a few NaN rows": (x.masked_fill(torch.arange(rows)[:, None] % 7 == 3, math.nan), codebook),
        "one huge code": (x, codebook.index_fill(0, torch.tensor([0]), 1e30)),
        "NaN and infinite codes": (
            x,
            codebook.masked_fill(codebook > 2, math.nan).masked_fill(codebook < -2, math.inf),
        ),
        "NaN and infinite rows": (x.masked_fill(x > 2, math.nan).masked_fill(x < -2, -math.inf), codebook),
        "only NaN codes": (x, codebook * math.nan),
    }


CASES = list(cases())
BACKENDS = [
    ("auto", "cpu"),
    ("torch", "cpu"),
    ("shortlist", "cpu"),
    ("numba", "cpu"),
    pytest.param("auto", "cuda", marks=pytest.mark.cuda),
    pytest.param("torch", "cuda", marks=pytest.mark.cuda),
    pytest.param("shortlist", "cuda", marks=pytest.mark.cuda),
    pytest.param("triton", "cuda", marks=pytest.mark.cuda),
]


def assert_exact(x, codebook, backend, device="cpu"):
    if backend in ("numba", "triton"):
        pytest.importorskip(backend)
    indices = nearest_code(x.to(device), codebook.to(device), backend)
    assert (indices.dtype, indices.device.type) == (torch.int64, device)
    assert torch.equal(indices.cpu(), nearest_code(x, codebook, "definition"))


def run_python(code, **environment):
    prelude = f"import runpy, torch; globals().update(runpy.run_path({__file__!r}))\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_in_triton_interpreter(code):
    # Under NumPy 2, the interpreter of Triton 3.0 stores nothing, whatever the kernel.
    pytest.importorskip("triton", minversion="3.3")
    return run_python(code, TRITON_INTERPRET="1")


@pytest.mark.parametrize("name", CASES)
def test_the_definition_is_a_plain_loop_in_float64(name):
    x, codebook = cases(rows=12, codes=7, width=40)[name]

    def distance(row, code):
        total = 0.0
        for a, b in zip(row, code, strict=True):
            total += (a - b) * (a - b)
        return math.inf if math.isnan(total) else total

    distances = [[distance(row, code) for code in codebook.tolist()] for row in x.tolist()]
    assert squared_distances(x[:, None], codebook).tolist() == distances
    assert nearest_code(x, codebook, "definition").tolist() == [row.index(min(row)) for row in distances]


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
@pytest.mark.parametrize("name", CASES)
def test_every_backend_equals_the_definition(name, backend, device):
    # The second shape has enough rows to look for duplicates, and a ragged last tile and group.
    for shape in ((40, 70, 9), (1111, 67, 33)):
        assert_exact(*cases(*shape)[name], backend, device)


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(st.sampled_from(CASES), st.integers(1, 200), st.integers(1, 100), st.integers(1, 40), st.integers(0, 99))
def test_backends_are_exact_at_any_shape(backend, device, name, rows, codes, width, seed):
    assert_exact(*cases(rows, codes, width, seed)[name], backend, device)


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
@pytest.mark.parametrize("shape", [(9000, 130, 4), (900, 2100, 64)])
def test_backends_are_exact_across_blocks_and_threads(shape, backend, device):
    x, codebook = cases(*shape)["midpoints"]
    assert_exact(torch.cat([x[:100], x + 0.3]), codebook, backend, device)


def crowded(clusters, spread):
    """Rows and 600 codes in tight clusters, as after training, where float32 scores leave many rows in doubt."""
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(clusters, 8, generator=generator)
    return [centres[torch.arange(n) % clusters] + spread * torch.randn(n, 8, generator=generator) for n in (400, 600)]


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
@pytest.mark.parametrize(("clusters", "spread"), [(50, 1e-2), (50, 1e-3), (50, 1e-7), (5, 1e-4)])
def test_backends_are_exact_among_crowds_of_codes(clusters, spread, backend, device):
    assert_exact(*crowded(clusters, spread), backend, device)


def test_the_fused_kernel_settles_small_crowds_itself():
    pytest.importorskip("numba")
    assert search._load("torch").search(*crowded(50, 1e-3))[1].sum() > 300
    assert not search._load("numba").search(*crowded(50, 1e-3))[1].any()


@pytest.mark.parametrize("name", ["random", "off origin", "one huge code"])
@pytest.mark.parametrize("backend", ["torch", "shortlist", "numba"])
def test_ordinary_rows_need_no_second_look(name, backend):
    if backend == "numba":
        pytest.importorskip(backend)
    _, close = search._load(backend).search(*cases(2000, 200, 16)[name])
    assert close.sum() <= 10


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
def test_autocast_and_reduced_matmul_precision_change_nothing(backend, device, precision):
    x, codebook = cases(600, 128, 64)["midpoints"]
    torch.set_float32_matmul_precision(precision)
    try:
        with torch.autocast(device, dtype=torch.bfloat16):
            for problem in [(x + 1e-3, codebook), crowded(50, 3e-2), *cases(300, 128, 32).values()]:
                assert_exact(*problem, backend, device)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("backend", ["torch", "shortlist"])
def test_the_search_is_exact_when_products_are_cut_to_tf32(backend, monkeypatch):
    def addmm_in_tf32(bias, *operands, real=torch.addmm, **options):
        if bias.dtype == torch.float32:
            operands = [(each.view(torch.int32) & ~0x1FFF).view(torch.float32) for each in operands]
        return real(bias, *operands, **options)

    monkeypatch.setattr(torch, "addmm", addmm_in_tf32)
    monkeypatch.setattr(search.scoring, "_matmul_precision", lambda device: "tf32")
    for problem in [*(crowded(50, spread) for spread in (3e-3, 1e-2, 3e-2)), *cases().values()]:
        assert_exact(*problem, backend)
    _, close = search._load("shortlist").search(*cases(2000, 1024, 128)["random"])
    assert close.sum() <= 2


def test_the_triton_kernels_are_exact_in_the_interpreter():
    code = """
        for x, codebook in [*cases(4, 37, 17).values(), cases(66, 20, 3)["random"], cases(2, 4200, 70)["midpoints"]]:
            assert_exact(x, codebook, "triton")
        assert_exact_where_scores_overflow("triton")
    """
    run_in_triton_interpreter(code)


def test_the_triton_kernels_compile_for_sm_90(tmp_path):
    pytest.importorskip("triton", minversion="3.3")
    code = """
        import triton
        from triton.backends.compiler import GPUTarget
        from audioref.quantization.search.fused_cuda import bounds_kernel, nearest_kernel
        for kernel, types, constants in [
            (bounds_kernel, ["*fp32"] * 4 + ["i32"] * 3 + ["fp32"] * 3, (16, 32, 64, 128)),
            (nearest_kernel, ["*fp32"] * 3 + ["*i64", "i32", "i32", "fp32", "fp32"], (16, 64, 64)),
        ]:
            constants = dict(zip(kernel.arg_names[len(types):], constants, strict=True))
            signature = dict(zip(kernel.arg_names, types)) | dict.fromkeys(constants, "constexpr")
            source = triton.compiler.ASTSource(kernel, signature, constants)
            print(len(triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]) > 0)
    """
    assert run_python(code, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path)).split() == ["True", "True"]


@pytest.mark.cuda
def test_the_triton_backend_never_waits_and_can_be_captured_in_a_graph():
    pytest.importorskip("triton")
    x, codebook = cases(4000, 300, 24)["tied"]
    inputs, graph = (torch.zeros_like(x).cuda(), codebook.cuda()), torch.cuda.CUDAGraph()
    nearest_code(*inputs, "triton")
    with torch.cuda.graph(graph):
        indices = nearest_code(*inputs, "triton")
    inputs[0].copy_(x)
    graph.replay()
    assert torch.equal(indices.cpu(), nearest_code(x, codebook, "definition"))


@pytest.mark.parametrize(("cpu", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", 8), ("generic", "", 4)])
def test_the_fused_kernel_is_exact_with_narrower_vectors(cpu, features, lanes, tmp_path):
    pytest.importorskip("numba")
    if lanes == 8 and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("this processor's own vectors are no wider")
    code = """
        for x, codebook in cases(500, 67, 17).values():
            assert_exact(x, codebook, "numba")
        print(search.simd.LANES)
    """
    settings = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(code, **settings) == f"{lanes}\n"


def test_without_numba_auto_falls_back_and_the_backend_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    for module in ("fused_cpu", "simd"):
        monkeypatch.delitem(sys.modules, f"{search.__name__}.{module}", raising=False)
    monkeypatch.setattr(search, "_has_fused_cpu", search._has_fused_cpu.__wrapped__)
    x, codebook = cases(2048, 128, 16)["random"]
    assert_exact(x, codebook, "auto")
    with pytest.raises(ImportError, match="pip install numba"):
        nearest_code(x, codebook, "numba")


def test_auto_takes_the_fused_kernel_for_large_cpu_inputs_and_never_triton():
    pytest.importorskip("numba")
    cpu, cuda, mps = map(torch.device, ("cpu", "cuda", "mps"))
    assert [search._choose(products, cpu) for products in (10, 10**6, 10**9)] == ["definition", "torch", "numba"]
    assert [search._choose(10**9, device) for device in (cuda, mps)] == ["shortlist", "torch"]


@pytest.mark.parametrize("own_threads", [False, True])
def test_threads_do_each_piece_once_and_pass_errors_on(own_threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    if own_threads:
        monkeypatch.setattr(threads, "_torch_pool", lambda: None)
    both_running, done = threading.Barrier(2, timeout=60), []
    threads.in_threads(lambda piece: done.append((piece, both_running.wait())), range(6))
    assert sorted(piece for piece, _ in done) == list(range(6))
    with pytest.raises(ZeroDivisionError):
        threads.in_threads(lambda piece: 1 / (piece - 3), range(6))


def test_nan_rows_get_index_zero_and_nan_codes_are_passed_over():
    codebook = torch.tensor([[math.nan], [5.0], [1.0]], requires_grad=True)
    assert nearest_code(torch.tensor([[math.nan], [0.0], [9.0]]), codebook).tolist() == [0, 2, 1]


def test_no_rows_give_no_indices():
    indices = nearest_code(torch.zeros(0, 3), torch.zeros(2, 3), "torch")
    assert (indices.shape, indices.dtype) == ((0,), torch.int64)


@pytest.mark.parametrize(
    ("x", "codebook", "backend", "error", "message"),
    [
        (torch.zeros(4, 3), torch.zeros(5, 2), "auto", ValueError, r"\(4, 3\).*\(5, 2\)"),
        (torch.zeros(4, 3), torch.zeros(0, 3), "auto", ValueError, r"empty.*\(4, 3\).*\(0, 3\)"),
        (torch.zeros(3), torch.zeros(5, 3), "auto", ValueError, r"\(3,\).*\(5, 3\)"),
        (torch.zeros(4, 3), torch.zeros(3), "auto", ValueError, r"\(4, 3\).*\(3,\)"),
        ([[1.0]], torch.zeros(5, 1), "auto", TypeError, "x must be .* got list"),
        (torch.zeros(4, 3), torch.zeros(5, 3, dtype=torch.int64), "auto", TypeError, "codebook .* torch.int64"),
        (torch.zeros(4, 3), torch.zeros(5, 3, device="meta"), "auto", ValueError, "cpu.*meta"),
        (torch.zeros(4, 3, device="meta"), torch.zeros(5, 3, device="meta"), "numba", ValueError, "needs CPU"),
        (torch.zeros(4, 3), torch.zeros(5, 3), "fast", ValueError, "backend .* 'fast'"),
    ],
)
def test_bad_input_is_named(x, codebook, backend, error, message):
    with pytest.raises(error, match=message):
        nearest_code(x, codebook, backend)


def assert_exact_where_scores_overflow(backend, device="cpu"):
    # Code 0 scores +∞, so code 1 leads by an infinite gap. In float64 they tie, and code 0 wins.
    assert_exact(torch.tensor([[-3e38], [3e38]]), torch.tensor([[10.0], [0.0]]), backend, device)


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
def test_an_infinite_gap_is_not_a_sure_win(backend, device):
    assert_exact_where_scores_overflow(backend, device)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch has one setting for all devices")
def test_only_bfloat16_products_on_the_cpu_make_the_search_score_in_float64():
    code = """
        from audioref.quantization.search.scoring import product_dtype, score_error
        cpu, cuda = torch.device("cpu"), torch.device("cuda")
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        print(score_error(8, torch.float32, cpu) < 1e-5, score_error(8, torch.float32, cuda) > 2**-9)
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"
        print(product_dtype(cpu), product_dtype(cuda))
    """
    assert run_python(code).split() == ["True", "True", "torch.float64", "torch.float32"]
