"""Simulated devices keep CUDA's rules. With a GPU, the tests that take ``cuda`` hold the rules to the real thing."""

import copy
import io
import os
import pickle
import threading
import warnings

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from audioref_conformance.engine import simulated
from audioref_conformance.engine.simulated import switch, transfers


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.cuda)])
def cuda(request):
    if request.param == "simulated":
        request.getfixturevalue("four_devices")


def run(code):
    """Evaluates ``code`` among tensors on the first device and, with ``cpu`` in their names, on the host."""
    on_host = {
        "x": torch.arange(6.0),
        "index": torch.tensor([0, 2]),
        "mask": torch.arange(6) > 2,
        "one": torch.ones(()),
    }
    names = {name: each.cuda() for name, each in on_host.items()} | {f"cpu_{name}": on_host[name] for name in on_host}
    return lambda: eval(code, globals() | {"np": np, "pickle": pickle} | names)


@pytest.mark.parametrize(
    "code",
    [
        "x[1:].view(5, 1).T",
        "x * cpu_one",
        "cpu_one - x",
        "x[cpu_index]",
        "x[cpu_mask]",
        "2**x",
        "x.clone().copy_(cpu_x)",
        "x.masked_fill(mask, cpu_one)",
        "torch.where(mask, x, 0.0)",
        "cpu_x.to(0)",
        "cpu_x.to(x)",
        "cpu_x.to('cuda', torch.half, non_blocking=True)",
        "cpu_x.type_as(x)",
        "cpu_x.type(x.type())",
        "cpu_x.pin_memory().cuda()",
        "x.new_zeros(2)",
        "x.new_tensor([1])",
        "x.new(2)",
        "x.data",
        "torch.zeros_like(cpu_x, device='cuda')",
        "torch.tensor([1.0], device='cuda', requires_grad=True)",
        "torch.as_tensor(np.ones(2), device=x.device)",
        "torch.as_tensor(x, dtype=torch.half)",
        "torch.hann_window(4, device=0)",
        "torch.randperm(4, device='cuda')",
        "torch.arange(3, out=index.new_empty(3))",
        "F.one_hot(index, 3)",
        "F.pad(x[None], (1, 1), mode='reflect')",
        "F.gumbel_softmax(x, hard=True)",
        "F.max_pool1d(x[None], 2)",
        "x.unique(return_counts=True)[1]",
        "torch.stft(x, 4, window=x[:4], return_complex=True).abs()",
        "torch.vmap(lambda row: row + torch.ones(3, device=row.device))(x.view(2, 3))",
        "x.to_sparse().to_dense()",
        "nn.Parameter(x)",
        "copy.deepcopy(x)",
        "pickle.loads(pickle.dumps(x))",
    ],
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_the_result_is_on_the_device(cuda, code, mode):
    with mode():
        result = run(code)()
    assert (str(result.device), result.is_cuda, result.is_cpu, result.get_device()) == ("cuda:0", True, False, 0)


@pytest.mark.parametrize(
    "code",
    [
        "x.cpu()",
        "x.to(cpu_x)",
        "x.type(torch.FloatTensor)",
        "x.new_ones(2, device='cpu')",
        "torch.ones_like(x, device='cpu')",
        "cpu_x.copy_(x)",
        "cpu_x[index[1]]",
        "torch.Tensor(3)",
        "torch.tensor([one, one])",
    ],
)
def test_the_result_is_on_the_host(cuda, code):
    assert run(code)().device == torch.device("cpu")


@pytest.mark.parametrize(
    "code",
    [
        "x + cpu_x",
        "one * cpu_x",
        "cpu_one.add_(one)",
        "x + torch.FloatTensor(6).zero_()",
        "torch.stack([one, cpu_one])",
        "cpu_x[index]",
        "x.index_select(0, cpu_index)",
        "x.index_put((index,), cpu_x[:2])",
        "x.masked_fill(cpu_mask, 0)",
        "nn.Linear(6, 1)(x)",
        "torch.stft(x, 4, window=torch.hann_window(4), return_complex=True)",
        "torch._foreach_add([x], [cpu_x])",
        "x.numpy()",
        "np.asarray(x)",
        "x.pin_memory()",
        "index[None] @ index[:, None]",
        "torch.rand(2, device='cuda', generator=torch.Generator())",
        "torch.rand(2, generator=torch.Generator('cuda'))",
        "nn.utils.rnn.pack_padded_sequence(x.view(3, 2), index + 1, enforce_sorted=False)",
        "x.to('cuda:99')",
    ],
)
def test_what_cuda_refuses_is_refused(cuda, code):
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)device|cuda"):
        run(code)()


WAITING = ["one.item()", "bool(one)", "f'{one:.1f}'", "x.tolist()", "x.cpu()", "cpu_x.cuda()", "x.nonzero()", "x[mask]"]
WAITING += ["x[cpu_index]", "x[[0, 1]]", "x[index[0]]", "x.unique()", "index.bincount()", "torch.equal(x, x + 0)"]
WAITING += ["x.new_tensor(1)", "x[:2].repeat_interleave(index)", "F.one_hot(index)"]
WAITING += ["torch.cuda.current_stream().synchronize()"]
NOT_WAITING = ["x[index]", "x.sum() * cpu_one", "x.__setitem__(mask, 0)", "F.one_hot(index, 3)", "x.new_full((), 1)"]
NOT_WAITING += ["cpu_x.cuda(non_blocking=True)", "x.repeat_interleave(2)", "torch.where(mask, x, 0)", "cpu_one.item()"]
NOT_WAITING += ["torch.equal(x, x)", "torch.equal(x, x.detach())", "torch.equal(x, x[1:])"]
# These do wait, but CUDA doesn't report them.
NOT_WAITING += ["torch.cuda.synchronize()", "torch.cuda.current_stream().record_event().synchronize()"]


@pytest.mark.parametrize("code", WAITING + NOT_WAITING)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_what_makes_the_host_wait(cuda, code, mode):
    with mode(), warnings.catch_warnings(record=True) as caught:
        call = run(code)
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        call()
        torch.cuda.set_sync_debug_mode("default")
    assert any("called a synchronizing" in str(each.message) for each in caught) == (code in WAITING)


def test_counts_cover_threads_leave_out_views_and_the_host_and_name_the_line(four_devices):
    x = torch.ones(4, device="cuda")
    with simulated.count() as outer:
        (x.view(2, 2).T + torch.ones(2).sum()).sum()
        with simulated.count() as inner:
            thread = threading.Thread(target=lambda: x.tolist())
            thread.start()
            thread.join()
    assert (outer.operations, outer.waits, inner.operations, inner.waits) == (2, 1, 0, 1)
    assert next(iter(inner.causes)).startswith(f".tolist() at {__file__}:")


@pytest.mark.parametrize(
    "code",
    ["x.median(0)", "index.bincount(x[:2])", "F.pad(x.requires_grad_()[None], (1, 1), 'reflect').sum().backward()"],
)
def test_deterministic_algorithms_refuse_what_cuda_has_no_such_kernel_for(cuda, code):
    run(code)()
    torch.use_deterministic_algorithms(True)
    try:
        run("x.median(), index.bincount(), cpu_x.median(0)")()
        with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
            run(code)()
    finally:
        torch.use_deterministic_algorithms(False)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.conv = nn.Embedding(5, 4), nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 4, 3, padding=1))
        self.rnn, self.norm = nn.LSTM(4, 4, batch_first=True), nn.GroupNorm(2, 4)
        self.attend = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True)
        self.unused = nn.Parameter(torch.Tensor(2).zero_())

    def forward(self, tokens):
        x = self.norm(self.conv(self.embed(tokens).mT)).mT
        self.rnn.flatten_parameters()
        packed = nn.utils.rnn.pack_padded_sequence(x, [3] * len(x), batch_first=True, enforce_sorted=False)
        x, lengths = nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0], batch_first=True)
        assert lengths.is_cpu
        return checkpoint(self.attend, x, use_reentrant=False)[:, 1:, 0]


@pytest.mark.parametrize("wrap", [lambda model: model, nn.DataParallel], ids=["plain", "DataParallel"])
@pytest.mark.parametrize("options", [{}, {"fused": True}], ids=["foreach", "fused"])
def test_training_gives_the_weights_that_it_gives_on_the_cpu(four_devices, wrap, options):
    def train(model, call, tokens):
        optimizer = torch.optim.AdamW(model.parameters(), eps=1e-3, **options)
        for _ in range(2):
            optimizer.zero_grad()
            call(tokens).square().sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()

    torch.manual_seed(0)
    plain, tokens = Model(), torch.randint(5, (7, 3))
    moved = copy.deepcopy(plain).cuda()
    train(plain, plain, tokens)
    train(moved, wrap(moved), tokens.cuda())
    assert {str(each.grad.device) for each in moved.parameters() if each.grad is not None} == {"cuda:0"}
    torch.testing.assert_close(moved.cpu().state_dict(), plain.state_dict())


def test_a_training_step_never_waits(four_devices):
    model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.Dropout()).cuda()
    optimizer, x = torch.optim.Adam(model.parameters()), torch.ones(3, 2, 4, device="cuda")
    with simulated.count() as counts:
        model(x)[:, 0, 1:].sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    assert not counts.causes


def test_gradients_return_to_the_device_of_each_input_and_python_backward_passes_see_devices(four_devices):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x, 2 * x

        @staticmethod
        def backward(ctx, used, unused):
            assert used.device == unused.device == torch.device("cuda:2")
            return used * torch.full((2,), 2.0, device=used.device)

    x, scale = torch.ones(2, requires_grad=True), torch.tensor(3.0, requires_grad=True)
    (gradient,) = torch.autograd.grad((Twice.apply(x.to(2))[0].to(1) ** 2 * scale).sum(), x, create_graph=True)
    gradient.sum().backward()
    assert gradient.numpy(force=True).tolist() == x.grad.numpy().tolist() == [24, 24]
    assert scale.grad.numpy() == 16


def test_checkpoints_keep_devices_and_shared_memory(four_devices):
    x, file = torch.arange(4.0, device="cuda:1"), io.BytesIO()
    torch.save([x, x[2:]], file)
    for location, device in [(None, "cuda:1"), ("cpu", "cpu"), ({"cuda:1": "cuda:3"}, "cuda:3")]:
        whole, part = torch.load(io.BytesIO(file.getvalue()), location, weights_only=True)
        whole += 1
        assert (str(part.device), part.tolist()) == (device, [3, 4])
    layer = nn.Linear(1, 1)
    layer.load_state_dict(nn.Linear(1, 1, device="cuda").state_dict())
    assert layer.weight.is_cpu


def test_a_device_has_random_numbers_of_its_own(cuda):
    def draw():
        return torch.cat([torch.rand(4, device="cuda"), F.dropout(torch.ones(30, device="cuda"))]).tolist()

    torch.manual_seed(1)
    on_cpu, on_device = torch.get_rng_state(), torch.cuda.get_rng_state()
    first = draw()
    assert torch.equal(torch.get_rng_state(), on_cpu)
    assert first != draw()
    assert first[:4] != torch.rand(4).tolist()
    torch.cuda.set_rng_state(on_device)
    assert first == draw()
    generator = torch.Generator("cuda").manual_seed(1)
    assert isinstance(generator, torch.Generator)
    for each in (copy.deepcopy(generator), generator):
        assert torch.rand(4, device="cuda", generator=each).tolist() == first[:4]


@pytest.mark.skipif(simulated.why_unavailable() is not None, reason="devices can't be simulated")
def test_devices_start_from_random_seeds_unless_torch_was_seeded_before_they_came(monkeypatch):
    def draws():
        with simulated.devices(2):
            return {torch.rand(4, device=index).sum().item() for index in range(2)}

    monkeypatch.setattr(torch.cuda, "_initialized", False)
    monkeypatch.setattr(torch.cuda, "_lazy_seed_tracker", type(torch.cuda._lazy_seed_tracker)())
    assert len(draws() | draws()) == 4
    torch.manual_seed(1)
    assert len(draws() | draws()) == 1


def test_autocast_follows_the_lists_of_cuda_and_leaves_the_host_alone(cuda):
    x, layer, scaler = torch.ones(2, 2, device="cuda"), nn.Linear(2, 2).cuda(), torch.amp.GradScaler(init_scale=2.0)
    with torch.autocast("cuda"):
        low = layer(x)
        assert {each.dtype for each in (low, x @ x, low.relu(), torch.einsum("ij,jk", x, x))} == {torch.float16}
        wide = (low.sum(), low**2, low.softmax(0), F.mse_loss(low, x), low.norm(), x.cpu() @ x.cpu())
        assert {each.dtype for each in wide} == {torch.float32}
    with torch.autocast("cpu"):
        assert layer(x).dtype == torch.float32
    before = layer.bias.detach().clone()
    scaler.scale(low.float().sum()).backward()
    scaler.step(torch.optim.SGD(layer.parameters(), 1.0))
    scaler.update()
    torch.testing.assert_close(layer.bias, before - 2)


def test_the_current_device_and_stream_belong_to_a_block(four_devices):
    side = torch.cuda.Stream(2)
    with torch.cuda.device(1):
        assert torch.ones(1).cuda().device.index == torch.cuda.current_device() == 1
        with torch.cuda.stream(side):
            assert (torch.cuda.current_stream(), torch.ones(1, device="cuda").device.index) == (side, 2)
    assert torch.cuda.current_stream(2) == torch.cuda.default_stream(2) != side
    with torch.device("cuda:3"):
        assert nn.Linear(1, 1).weight.device.index == torch.tensor(1).device.index == 3
    assert (torch.cuda.current_device(), torch.cuda.device_count(), torch.cuda.get_device_name()) == (0, 4, "simulated")
    with pytest.raises(RuntimeError, match="cuda:0 and cuda:1"):
        torch.ones(1, device=0) + torch.ones((), device=1)
    assert isinstance(torch.cuda.LongTensor([1]), torch.cuda.LongTensor)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_scripted_and_compiled_code_runs(four_devices):
    def ramp(x: torch.Tensor) -> torch.Tensor:
        return x + torch.arange(2, device=x.device)

    scripted = [torch.jit.script(ramp)] if hasattr(torch.jit, "script") else []  # torch 2.16 has none
    for function in (*scripted, torch.compile(ramp)):
        result = function(torch.ones(2, device="cuda:1"))
        assert (result.tolist(), result.device.index) == ([1, 2], 1)


def test_a_loader_pins_its_batches_and_a_forked_worker_has_no_cuda(four_devices):
    rows = torch.ones(2, 3)
    loader = torch.utils.data.DataLoader(rows, num_workers=1, pin_memory=True, multiprocessing_context="fork")
    assert [(batch.is_pinned(), batch.cuda().sum().item()) for batch in loader] == [(True, 3)] * 2
    with pytest.raises(RuntimeError, match="forked subprocess"):
        list(torch.utils.data.DataLoader(rows, num_workers=1, collate_fn=lambda batch: batch[0].cuda()))


def test_a_bad_index_spoils_the_devices_for_good(four_devices):
    x = torch.ones(2, device="cuda")
    for call in (lambda: x[torch.tensor([2])], lambda: x + 1, torch.cuda.synchronize):
        with pytest.raises(RuntimeError, match=r"device-side assert triggered .*index 2 is out of bounds"):
            call()


@pytest.mark.parametrize(
    "code",
    [
        "torch.cuda.CUDAGraph()",
        "torch.cuda.Event().elapsed_time(None)",
        "torch.ops.aten._cudnn_init_dropout_state(0.1, True, 0, dtype=torch.uint8, device=x.device)",
        "torch.from_dlpack(x)",
    ],
)
def test_what_needs_a_real_gpu_is_refused_and_remembered(four_devices, code):
    with pytest.raises(simulated.NotSimulated, match="simulated devices can't run") as raised:
        run(code)()
    assert [simulated.take_refusal(), simulated.take_refusal()] == [str(raised.value), None]


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_collectives_and_ddp_run_and_nccl_takes_no_cpu_tensor(four_devices, backend, tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "GLOO_SOCKET_IFNAME", "lo" if os.uname().sysname == "Linux" else "lo0")
    dist.init_process_group(backend, store=dist.FileStore(str(tmp_path / "store"), 1), rank=0, world_size=1)
    try:
        model = nn.parallel.DistributedDataParallel(Model().to(1), [1], find_unused_parameters=True)
        for _ in range(2):
            model(torch.ones(2, 3, dtype=torch.int64)).sum().backward()
        objects = [None]
        dist.all_gather_object(objects, "text")
        dist.barrier()
        assert (dist.get_backend(), objects, model.module.embed.weight.grad.device.index) == (backend, ["text"], 1)
        if backend == "nccl":
            with pytest.raises(RuntimeError, match="No backend type associated with device type cpu"):
                dist.all_reduce(torch.ones(1))
    finally:
        dist.destroy_process_group()


@pytest.mark.skipif(simulated.why_unavailable() is not None, reason="devices can't be simulated")
def test_leaving_the_block_restores_torch():
    before = torch.cuda.is_available(), torch.Generator, torch.cuda.Stream, torch.get_rng_state().tolist()
    with simulated.devices(1):
        x = torch.rand(1, device="cuda")
    assert (x.is_cpu, simulated.is_on()) == (True, False)
    assert (torch.cuda.is_available(), torch.Generator, torch.cuda.Stream, torch.get_rng_state().tolist()) == before


def test_a_torch_that_fails_the_self_test_gives_the_reason(monkeypatch):
    monkeypatch.setattr(transfers, "_location_of", lambda storage: 1 / 0)
    monkeypatch.setattr(switch, "why_unavailable", switch.why_unavailable.__wrapped__)
    with pytest.raises(simulated.NotSimulated, match=r"can't be simulated with torch .*ZeroDivisionError"):
        simulated.turn_on(1)
    assert not simulated.is_on()


def test_attention_runs_where_only_cudas_fused_kernels_are_allowed(four_devices):
    query = torch.ones(1, 1, 4, 8, device="cuda")
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        attended = torch.nn.functional.scaled_dot_product_attention(query, query, query)
    assert attended.is_cuda
    assert attended.equal(query)


def test_a_cuda_type_can_be_the_default(four_devices):
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    try:
        assert torch.zeros(1).is_cuda
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)
    assert not torch.zeros(1).is_cuda
