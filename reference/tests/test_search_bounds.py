"""The search settles doubtful rows exactly, which hides most faults in its bounds. These tests look at the bounds."""

import threading

import pytest
import torch

from audioref import nearest_code
from audioref.quantization.search import definition, threads
from audioref.quantization.search.scoring import prepare, relative_error, underflow_error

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
    from audioref.quantization.search import fused_cpu

    codebook = noise(13, 4) + 3
    codebook[2, 1], codebook[5, 0] = torch.nan, 1e19
    plain = prepare(codebook, torch.float32, torch.float32)
    errors = relative_error(4, torch.float32), underflow_error(4, torch.float32)
    _, weights, bias, margins = map(
        torch.from_numpy, fused_cpu._prepare(codebook.numpy(), plain.centre.numpy(), *errors)
    )
    assert torch.equal(weights.transpose(1, 2).flatten(0, 1)[:13], plain.weights)
    torch.testing.assert_close(bias.flatten()[:13], plain.bias, rtol=5e-7, atol=0)
    torch.testing.assert_close(margins[:13], plain.code_margins, rtol=1e-6, atol=0)
    assert bias.flatten()[13:].isposinf().all()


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
