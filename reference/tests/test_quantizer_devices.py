"""The quantisers and their search on simulated CUDA devices, and on a real one where there is one."""

import copy
import importlib

import pytest
import torch
from torch.utils._pytree import tree_leaves

from audioref import VQ, ResidualVQ, VectorQuantizer, nearest_code
from audioref.quantization import search
from audioref_conformance.engine import simulated

settle = importlib.import_module("audioref.quantization.search.settle")  # The package's attribute is the function.

QUANTIZERS = {
    "VQ": lambda: VQ(4, 40, init_mode="first", max_age=0),
    "moving average": lambda: VectorQuantizer(4, 40, max_age=0, kmeans_iters=2),
    "gradient": lambda: VectorQuantizer(4, 40, max_age=0, update="gradient", init_mode="first"),
    "ResidualVQ": lambda: ResidualVQ(4, 8, 3, dropout=0.5, max_age=0, init_mode="first"),
}


@pytest.fixture
def simulated_gpu():
    if reason := simulated.why_unavailable():
        pytest.skip(reason)
    with simulated.devices(1):
        yield


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.cuda)])
def gpu(request):
    if request.param == "simulated":
        request.getfixturevalue("simulated_gpu")


@pytest.fixture
def deterministic(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def step(quantizer, x, *mask):
    values, indices, *loss = quantizer(x, *mask)
    sum(loss, values.sum()).backward()
    return indices


def counted_step(quantizer, x):
    for name, buffer in quantizer.named_buffers():
        if name.endswith("steps"):
            buffer.fill_(1)  # The first call does more.
    quantizer, x = quantizer.cuda(), x.cuda().requires_grad_()
    with simulated.count() as counts:
        indices = step(quantizer, x)
    return counts, indices.cpu()


def assert_trains_as_on_the_cpu(name):
    on_cpu = QUANTIZERS[name]()
    on_gpu = copy.deepcopy(on_cpu).cuda()
    for number in range(5):
        x = noise(2, 4, 60, seed=number) + number
        x[0, :, :10], x[1, 0, 5] = 0, torch.nan
        mask = [noise(2, 60) < 1] if number % 2 and name != "VQ" else []
        indices = step(on_gpu, x.cuda().requires_grad_(), *(each.cuda() for each in mask))
        assert torch.equal(indices.cpu(), step(on_cpu, x.requires_grad_(), *mask))
    torch.testing.assert_close(on_gpu.state_dict(), on_cpu.state_dict(), check_device=False)


def assert_settles_ties(backend):
    # The last has so many close rows that the search looks for duplicate codes.
    for rows, codes in ((20, 30), (300, 200), (1500, 200)):
        x, codebook = noise(rows, 4).round(), noise(codes, 4, seed=1).round()
        assert torch.equal(nearest_code(x.cuda(), codebook.cuda(), backend).cpu(), nearest_code(x, codebook))


@pytest.mark.parametrize("name", QUANTIZERS)
def test_training_with_deterministic_algorithms_matches_the_cpu(deterministic, gpu, name):
    assert_trains_as_on_the_cpu(name)


@pytest.mark.parametrize("backend", ["auto", "torch", "definition"])
def test_ties_are_settled_with_deterministic_algorithms(deterministic, gpu, backend):
    assert_settles_ties(backend)


@pytest.mark.parametrize(("stages", "waits", "operations"), [(1, 1, 80), (8, 8, 500)])
def test_a_steady_step_waits_once_for_each_codebook(simulated_gpu, stages, waits, operations):
    books = noise(stages, 1024, 128)
    quantizer = VectorQuantizer.from_codebook(books[0]) if stages == 1 else ResidualVQ.from_codebooks(books)
    counts, _ = counted_step(quantizer, noise(8, 128, 750, seed=1))
    assert counts.waits == waits, counts.causes
    assert counts.operations <= operations


def test_rows_too_close_for_float32_cost_no_second_wait(simulated_gpu):
    codes = noise(64, 16)
    x = (codes + codes.roll(1, 0)) / 2 + 1e-6 * noise(64, 16, seed=1)
    assert search._load("torch").search(x, codes)[1].sum() > 20
    counts, indices = counted_step(VectorQuantizer.from_codebook(codes), x)
    assert counts.waits == 1, counts.causes
    assert torch.equal(indices, nearest_code(x, codes, "definition"))


def test_a_crowd_of_codes_that_float32_cannot_tell_apart_costs_one_more_wait(simulated_gpu):
    codes, x = torch.cat([noise(40, 16), 10 + 1e-3 * noise(24, 16)]), 10 + 1e-3 * noise(50, 16, seed=1)
    counts, indices = counted_step(VectorQuantizer.from_codebook(codes), x)
    assert counts.waits == 2, counts.causes
    assert torch.equal(indices, nearest_code(x, codes, "definition"))


def test_a_step_that_replaces_codes_waits_five_times(simulated_gpu):
    quantizer = VectorQuantizer.from_codebook(noise(64, 16))
    quantizer.age[:3] = 101
    counts, _ = counted_step(quantizer, noise(200, 16, seed=1))
    assert counts.waits == 5, counts.causes
    assert quantizer.age[:3].tolist() == [0, 0, 0]


def test_ties_are_settled_on_the_device(simulated_gpu, monkeypatch):
    places, distances = [], settle.squared_distances
    monkeypatch.setattr(settle, "squared_distances", lambda x, c: places.append(x.device.type) or distances(x, c))
    nearest_code(noise(300, 4).round().cuda(), noise(200, 4, seed=1).round().cuda())
    assert places == ["cuda"]


def test_a_device_without_float64_is_sent_none(simulated_gpu, monkeypatch):
    for module in (search, settle):
        monkeypatch.setattr(module, "has_float64", lambda device: device.type == "cpu")
    seen = set()

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            seen.update(each.dtype for each in tree_leaves(result) if isinstance(each, torch.Tensor) and each.is_cuda)
            return result

    with Watch():
        assert_trains_as_on_the_cpu("moving average")
        assert_settles_ties("auto")
        assert_settles_ties("shortlist")
    assert torch.float32 in seen
    assert torch.float64 not in seen
