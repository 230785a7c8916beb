"""The search settles doubtful rows exactly, which hides most faults in its bounds. These tests look at the bounds."""

import threading

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st

from audioref import nearest_code
from audioref.quantization.search import definition, threads
from audioref.quantization.search.scoring import prepare, relative_error, score_error, underflow_error

BACKENDS = [
    ("torch", "cpu"),
    ("shortlist", "cpu"),
    ("numba", "cpu"),
    pytest.param("triton", "cuda", marks=pytest.mark.cuda),
]


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("width", [1, 16, 512])
@pytest.mark.parametrize(("dtype", "sides"), [(torch.float32, 1), (torch.float64, 2)])
def test_margins_cover_every_rounding_and_biases_are_lowered_by_their_share(dtype, sides, width):
    scoring = prepare(noise(9, width).to(dtype), dtype, dtype)
    norms = torch.linalg.vector_norm(scoring.weights / 2, dim=1).square().double()
    # Each rounding costs half an eps. In float64 the definition rounds as much as the scores do.
    eps = torch.finfo(dtype).eps
    error = sides * (3 * width + 16) * eps / 2
    assert 2 * error <= scoring.row_factor <= 2.01 * error
    torch.testing.assert_close(scoring.code_margins.double(), 2 * error * norms, rtol=1e-3, atol=1e-30)
    torch.testing.assert_close(scoring.bias.double(), (1 - error) * norms, rtol=2 * eps, atol=0)


def test_the_fused_kernel_prepares_the_same_scores_and_margins():
    pytest.importorskip("numba")
    from audioref.quantization.search import fused_floats

    codebook = noise(13, 4) + 3
    codebook[2, 1], codebook[5, 0] = torch.nan, 1e19
    plain = prepare(codebook, torch.float32, torch.float32)
    errors = relative_error(4, torch.float32), underflow_error(4, torch.float32)
    *arrays, row_factor = fused_floats.prepare(codebook.numpy(), plain.centre.numpy(), *errors)
    weights, bias, margins = map(torch.from_numpy, arrays)
    assert row_factor == plain.row_factor
    assert torch.equal(weights.transpose(1, 2).flatten(0, 1)[:13], plain.weights)
    torch.testing.assert_close(bias.flatten()[:13], plain.bias, rtol=5e-7, atol=0)
    torch.testing.assert_close(margins[:13], plain.code_margins, rtol=1e-6, atol=0)
    assert bias.flatten()[13:].isposinf().all()


def on_the_grid(x, codebook):
    """The integer kernel alone, with a grid of the whole numbers: each row's code, and whether it gave the row up."""
    pytest.importorskip("numba")
    from audioref.quantization.search import fused_integers, simd

    if not simd.MULTIPLIES_PAIRS:
        pytest.skip("this processor doesn't score in integers")
    centre, results = np.zeros(x.shape[1], np.float32), (np.empty(len(x), np.int64), np.empty(len(x), bool))
    prepared = fused_integers.prepare(codebook.numpy(), centre, np.float32(1))
    fused_integers.search_rows(x.numpy(), *results, codebook.numpy(), centre, *prepared)
    return [each.tolist() for each in results]


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(st.integers(1, 200), st.integers(20, 400), st.integers(-900, 900))
def test_the_integer_margin_holds_when_every_element_rounds_the_wrong_way(width, gap, place):
    # The row and the nearer code round apart, and the row and the other code round together.
    row, nearer, other = (torch.full((1, width), place + each) for each in (0.501, 0.499 - gap, 0.499 + gap))
    other[0, 0] += 1  # Or it would be the nearer.
    codebook = torch.cat([other, torch.full((20, width), -1850.0), nearer])
    assert on_the_grid(row, codebook) == [[21], [False]]


def test_integer_scores_reach_the_edge_of_the_grid_and_no_further():
    codebook = torch.tensor([[32766.0, 0], [-32766, 0], [0, 32766]])
    x = torch.tensor([[-32766.0, 0], [23000, 23001], [0, -32767], [24000, 24000], [65536, 0], [torch.nan, 0]])
    indices, close = on_the_grid(x, codebook)
    assert (indices[:2], close) == ([1, 2], [False, False, True, True, True, True])


def just_below_a_step_of_tf32(*shape):
    """Positive, so that what truncation loses adds up, and near 1, where it loses most."""
    return 1 + 2**-10 * (noise(*shape).abs().floor() + 0.999)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("width", [8, 128, 4096])
def test_the_bound_on_tf32_scores_holds_and_is_nearly_reached_by_truncation(width, device):
    x = just_below_a_step_of_tf32(256, width)
    operand = x.cuda() if device == "cuda" else (x.view(torch.int32) & ~0x1FFF).view(torch.float32)
    torch.set_float32_matmul_precision("high")
    try:
        products, error = (operand @ operand.T).cpu(), score_error(width, torch.float32, torch.device("cuda"))
    finally:
        torch.set_float32_matmul_precision("highest")
    exact = x.double() @ x.double().T
    share = (2 * (products - exact).abs() / (error * (exact.diag() + exact.diag()[:, None]))).max()
    assert (0.5 if device == "cpu" else 0) < share < 1


@pytest.mark.cuda
@pytest.mark.parametrize("width", [8, 128, 4096])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_triton_kernel_bounds_each_group_from_below_and_closely(width, sign):
    from audioref.quantization.search.fused_cuda import GROUP, lower_bounds

    x, codebook = just_below_a_step_of_tf32(2, 256, width).cuda() * torch.tensor([1, sign]).cuda().view(2, 1, 1)
    least = definition.squared_distances(x.cpu()[:, None], codebook.cpu()).view(256, -1, GROUP).amin(2)
    slack = least - lower_bounds(x, codebook, torch.zeros(width).cuda()).cpu()
    assert 0 < slack.min() <= slack.max() < 0.02 * width


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_row_beside_a_code_too_large_to_score_finds_that_code(backend, device, sign):
    if backend in ("numba", "triton"):
        pytest.importorskip(backend)
    # Code 3 can be scored in float32, and beats the stand-in score of code 4 by a wide gap.
    codebook = sign * torch.tensor([[0.0], [1.0], [2.0], [1e18], [3e18]], device=device)
    x = sign * torch.tensor([[1.0], [1e18], [2.1e18], [3e18], [1e19], [1e25]], device=device)
    assert nearest_code(x, codebook, backend).tolist() == [1, 3, 4, 4, 4, 4]


@pytest.mark.parametrize(("codes", "most_rows"), [(10, 25), (100, 2), (500, 1)])
def test_the_definition_holds_one_block_of_differences_at_a_time(codes, most_rows, monkeypatch):
    rows, distances = [], definition.squared_distances
    monkeypatch.setattr(definition, "BLOCK_ELEMENTS", 1000)
    monkeypatch.setattr(definition, "squared_distances", lambda x, c: rows.append(len(x)) or distances(x, c))
    nearest_code(noise(60, 4), noise(codes, 4), "definition")
    assert (max(rows), sum(rows)) == (most_rows, 60)


@pytest.mark.parametrize(("allowed", "pieces", "helpers"), [(1, 5, 0), (3, 5, 2), (3, 2, 1), (3, 1, 0)])
def test_no_more_threads_work_than_torch_allows_or_than_there_are_pieces(allowed, pieces, helpers, monkeypatch):
    started, done, start = [], [], threading.Thread.start
    monkeypatch.setattr(torch, "get_num_threads", lambda: allowed)
    monkeypatch.setattr(threads, "_torch_pool", lambda: None)
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(thread) or start(thread))
    threads.in_threads(done.append, range(pieces))
    assert (len(started), sorted(done)) == (helpers, list(range(pieces)))
