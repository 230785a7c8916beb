"""As much of the CUDA paths as runs without a GPU. None of this shows that a real transfer works."""

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.parallel import comm

from audioref.parallel import gather, replicate, scatter
from audioref.parallel._broadcast import _CoalescedBroadcast

GPUS = [torch.device("cuda", index) for index in range(4)]


@pytest.fixture
def fake_gpus():
    with FakeTensorMode():
        try:
            torch.nn.parallel.gather(torch.nn.parallel.scatter(torch.empty(4, device=GPUS[0]), GPUS), GPUS[1])
        except (AssertionError, AttributeError, RuntimeError) as error:
            pytest.skip(f"torch {torch.__version__} can't move fake CUDA tensors here: {error}")
        yield


@pytest.fixture
def transfers(monkeypatch):
    """Stands in for the two calls that need a driver. torch's own bucketing of the reduction still runs."""
    calls = []

    def broadcast_coalesced(tensors, gpus):
        calls.append(("broadcast", len(tensors), gpus))
        places = GPUS if tensors[0].is_cuda else ["cpu"] * 4
        return [list(tensors), *([each.detach().to(places[gpu], copy=True) for each in tensors] for gpu in gpus[1:])]

    def reduce_add(terms, destination):
        calls.append(("reduce", len(terms), destination))
        return torch.stack(terms).sum(0)

    monkeypatch.setattr(comm, "broadcast_coalesced", broadcast_coalesced)
    monkeypatch.setattr(comm, "reduce_add", reduce_add)
    return calls


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize("source", ["cpu", "cuda:2"])
def test_chunks_land_on_their_devices_and_gather_on_the_output_device(fake_gpus, source, dtype):
    chunks = scatter(torch.empty(5, 3, dtype=dtype, device=source), [2, "cuda:0", GPUS[3], 1])
    assert [(chunk.device.index, *chunk.shape) for chunk in chunks] == [(2, 2, 3), (0, 2, 3), (3, 1, 3)]
    assert not any(chunk._is_view() for chunk in chunks if chunk.device == torch.device(source))
    for destination, expected in [(None, "cuda:2"), (1, "cuda:1"), ("cpu", "cpu")]:
        joined = gather(chunks, destination)
        assert (str(joined.device), joined.shape, joined.dtype) == (expected, (5, 3), dtype)
    sums = [chunk.sum() for chunk in chunks]
    assert gather(sums, 1).device == gather(sums, 1, reduce="mean", chunk_sizes=[2, 2, 1]).device == GPUS[1]


@pytest.mark.skipif(torch.__version__ < "2.14", reason="an autograd function on fake CUDA tensors aborts the process")
@pytest.mark.parametrize(("gpus", "expected"), [([1, 0, 3], [("broadcast", 5, [1, 0, 3])]), ([1, 0, 0], []), ([1], [])])
def test_distinct_gpus_share_one_broadcast_and_repeated_ones_get_plain_copies(fake_gpus, transfers, gpus, expected):
    module = nn.BatchNorm1d(2, device="cuda:1")
    module.register_buffer("phase", torch.empty(2, dtype=torch.complex64, device="cuda:1"))
    for gpu, replica in zip(gpus, replicate(module, gpus), strict=True):
        assert {tensor.device for tensor in replica.state_dict().values()} == {GPUS[gpu]}
        assert [each.requires_grad for each in (*replica.parameters(), *replica.buffers())] == [True] * 2 + [False] * 4
    assert transfers == expected


def test_the_broadcast_sums_gradients_and_leaves_unused_parameters_without_one(transfers):
    single, double, once, unused = (torch.ones(2, requires_grad=True) for _ in range(4))
    double = double.detach().double().requires_grad_()
    table = torch.ones(2, 1, requires_grad=True)
    copies = _CoalescedBroadcast.apply([2, 0, 1], single, double, once, unused, table, torch.ones(1))
    first, second = copies[:6], copies[6:]
    rows = [nn.functional.embedding(torch.tensor([1]), each[4], sparse=True) for each in (first, second)]
    total = single + 2 * first[0] + 4 * second[0] + 3 * first[1] + 5 * second[1] + 9 * second[2]
    (total.sum() + sum(rows).sum()).backward()
    assert [each.grad.tolist() for each in (single, double, once)] == [[7, 7], [8, 8], [9, 9]]
    assert unused.grad is None
    assert table.grad.is_sparse
    assert table.grad.to_dense().tolist() == [[0], [2]]
    assert transfers == [("broadcast", 6, [2, 0, 1]), ("reduce", 3, 2), ("reduce", 3, 2)]


def test_the_broadcast_has_a_second_derivative(transfers):
    def cubes(weight):
        return sum(copy**3 for copy in _CoalescedBroadcast.apply([0, 1, 2], weight))

    assert torch.autograd.gradgradcheck(cubes, torch.randn(3, dtype=torch.float64, requires_grad=True))
