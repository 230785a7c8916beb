"""The CUDA paths of the four stages, on simulated devices. None of this shows that a real transfer works."""

import pytest
import torch
from torch import nn
from torch.nn.parallel import comm

from audioref.parallel import data_parallel, gather, parallel_apply, replicate, scatter
from audioref.parallel._broadcast import _CoalescedBroadcast
from audioref_conformance.engine import simulated

pytestmark = pytest.mark.usefixtures("four_devices")
GPUS = [torch.device("cuda", index) for index in range(4)]


@pytest.fixture
def transfers(monkeypatch):
    """The calls of torch's two primitives, as their name, their number of tensors and where those go."""
    calls = []

    def watch(name):
        primitive = getattr(comm, name)

        def watched(tensors, where):
            calls.append((name, len(tensors), where))
            return primitive(tensors, where)

        monkeypatch.setattr(comm, name, watched)

    watch("broadcast_coalesced")
    watch("reduce_add")
    return calls


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize("source", ["cpu", "cuda:2"])
def test_chunks_land_on_their_devices_and_gather_on_the_output_device(source, dtype):
    x = torch.randn(5, 3, dtype=dtype, device=source, requires_grad=True)
    chunks = scatter(x, [2, "cuda:0", GPUS[3], 1])
    assert [(chunk.device.index, *chunk.shape) for chunk in chunks] == [(2, 2, 3), (0, 2, 3), (3, 1, 3)]
    assert not any(chunk._is_view() for chunk in chunks if chunk.device == torch.device(source))
    for destination, expected in [(None, "cuda:2"), (1, "cuda:1"), ("cpu", "cpu")]:
        joined = gather(chunks, destination)
        assert (str(joined.device), joined.tolist()) == (expected, x.tolist())
        assert torch.equal(torch.autograd.grad(joined, x, joined, retain_graph=True)[0], x)
    sums = [chunk.sum() for chunk in chunks]
    assert gather(sums, 1).device == gather(sums, 1, reduce="mean", chunk_sizes=[2, 2, 1]).device == GPUS[1]


@pytest.mark.parametrize(("gpus", "together"), [([1, 0, 3], True), ([1, 0, 0], False), ([1], False)])
def test_distinct_gpus_share_one_broadcast_and_repeated_ones_get_plain_copies(transfers, gpus, together):
    module = nn.BatchNorm1d(2, device="cuda:1")
    module.register_buffer("phase", torch.empty(2, dtype=torch.complex64, device="cuda:1"))
    for gpu, replica in zip(gpus, replicate(module, gpus), strict=True):
        assert {tensor.device for tensor in replica.state_dict().values()} == {GPUS[gpu]}
        assert [each.requires_grad for each in (*replica.parameters(), *replica.buffers())] == [True] * 2 + [False] * 4
    assert transfers == ([("broadcast_coalesced", 5, gpus)] if together else [])


def test_the_broadcast_sums_gradients_and_leaves_unused_parameters_without_one(transfers):
    single, once, unused = (torch.ones(2, device=2, requires_grad=True) for _ in range(3))
    double = torch.ones(2, dtype=torch.float64, device=2, requires_grad=True)
    table = torch.ones(2, 1, device=2, requires_grad=True)
    copies = _CoalescedBroadcast.apply([2, 0, 1], single, double, once, unused, table, torch.ones(1, device=2))
    first, second = copies[:6], copies[6:]
    tables = (first[4], second[4])
    rows = [nn.functional.embedding(torch.tensor([1], device=each.device), each, sparse=True) for each in tables]
    terms = [single, 2 * first[0], 4 * second[0], 3 * first[1], 5 * second[1], 9 * second[2], *rows]
    sum(term.sum().cpu() for term in terms).backward()
    assert [each.grad.tolist() for each in (single, double, once)] == [[7, 7], [8, 8], [9, 9]]
    assert unused.grad is None
    assert table.grad.is_sparse
    assert table.grad.to_dense().tolist() == [[0], [2]]
    assert transfers == [("broadcast_coalesced", 6, [2, 0, 1]), ("reduce_add", 3, 2), ("reduce_add", 3, 2)]


def test_the_broadcast_has_a_second_derivative():
    def cubes(weight):
        return sum(copy.to(0) ** 3 for copy in _CoalescedBroadcast.apply([0, 1, 2], weight))

    assert torch.autograd.gradgradcheck(cubes, torch.randn(3, dtype=torch.float64, device=0, requires_grad=True))


def test_each_replica_runs_on_its_device_under_the_callers_stream_and_autocast():
    def observe(x):
        return torch.cuda.current_device(), torch.cuda.current_stream(), (x @ x).dtype

    side, inputs = torch.cuda.Stream(3), [torch.ones(1, 1, device=gpu) for gpu in (1, 3)]
    with torch.cuda.stream(side), torch.autocast("cuda", torch.bfloat16):
        found = parallel_apply([observe] * 2, inputs)
    assert found == [(1, torch.cuda.default_stream(1), torch.bfloat16), (3, side, torch.bfloat16)]


def test_a_step_never_makes_the_host_wait():
    model, x = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).cuda(), torch.randn(8, 3, device="cuda")
    with simulated.count() as counts:
        data_parallel(model, x).sum().backward()
    assert not counts.causes
