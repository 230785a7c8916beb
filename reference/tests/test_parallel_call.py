"""`data_parallel` on CPU replicas, on simulated devices, and on real GPUs where there are any."""

import copy
import gc
import pickle
import threading
import warnings
import weakref

import numpy as np
import pytest
import torch
from torch import nn

from audioref import compat, data_parallel


@pytest.fixture(params=["cpu", "simulated", pytest.param("cuda", marks=pytest.mark.cuda)])
def devices(request):
    if request.param == "cpu":
        return ["cpu"] * 3
    if request.param == "simulated":
        request.getfixturevalue("four_devices")
    return [f"cuda:{number % torch.cuda.device_count()}" for number in range(3)]


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs, **kwargs):
        return self.function(*inputs, **kwargs)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0]


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.unused = nn.Linear(4, 4), nn.Linear(4, 4, bias=False), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.first.bias.requires_grad_(False)
        self.again = self.first

    def forward(self, x):
        return self.again(self.second(self.first(x).tanh()))


def quietly(function, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments)


MODULES = {
    "in_place": lambda: nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 2)),
    "recurrent": Recurrent,
    "tied_frozen_unused": Tied,
    "weight_norm": lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(5, 2, 3)),
    "old_weight_norm": lambda: quietly(nn.utils.weight_norm, nn.Conv1d(5, 2, 3)),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=True),
}
if hasattr(torch.jit, "script"):  # torch 2.16 has none
    MODULES["script"] = lambda: quietly(torch.jit.script, nn.Sequential(nn.Linear(4, 3), nn.Tanh()))


@pytest.mark.parametrize("name", MODULES)
def test_outputs_and_gradients_equal_the_plain_modules(name, devices):
    module = MODULES[name]().to(devices[0], torch.float64)
    x = torch.randn(7, 5, 4, dtype=torch.float64, device=devices[0], requires_grad=True)
    leaves = [x, *(parameter for parameter in module.parameters() if parameter.requires_grad)]
    results = []
    for output in (data_parallel(module, x * 1, devices=devices), module(x * 1)):
        results.append((output, torch.autograd.grad(output.sin().sum(), leaves, allow_unused=True)))
    torch.testing.assert_close(*results)


def test_a_gradient_penalty_differentiates_twice(devices):
    module = nn.Sequential(nn.Linear(4, 3), nn.Tanh()).to(devices[0], torch.float64)
    x = torch.randn(5, 4, dtype=torch.float64, device=devices[0], requires_grad=True)
    results = []
    for output in (data_parallel(module, x, devices=devices), module(x)):
        (slope,) = torch.autograd.grad(output.sum(), x, create_graph=True)
        results.append(torch.autograd.grad(slope.square().sum(), list(module.parameters())))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("rows", [0, 1, 2, 4])
def test_a_small_batch_with_keywords_uses_fewer_replicas(rows, devices):
    module = Call(lambda x, *, gain, offset: x * gain + offset)
    x = torch.arange(float(rows))
    output = data_parallel(module, x, devices=devices, gain=3, offset=x)
    assert output.tolist() == (x * 4).tolist()
    assert output.device == torch.device(devices[0])


def test_a_call_without_tensors_runs_once(devices):
    assert data_parallel(Call(lambda n: torch.ones(n)), 2, devices=devices).tolist() == [1, 1]


def test_scalars_come_one_per_replica_or_as_the_mean_of_the_whole_batch(devices):
    x = torch.tensor([1.0, 2, 3, 4, 10], requires_grad=True)
    assert data_parallel(Call(torch.mean), x, devices=devices).tolist() == [1.5, 3.5, 10]
    assert data_parallel(Call(torch.mean), x, devices=devices[:1]).tolist() == [4]
    mean = data_parallel(Call(torch.mean), x, devices=devices, reduce="mean")
    torch.testing.assert_close(mean.cpu(), torch.tensor(4.0))
    torch.testing.assert_close(torch.autograd.grad(mean, x)[0], torch.full((5,), 0.2))


def test_replicas_that_pad_for_themselves_gather_with_a_pad_value(devices):
    module = Call(lambda lengths: torch.ones(len(lengths), int(lengths.max()), device=lengths.device))
    output = data_parallel(module, torch.tensor([1, 3, 2]), devices=devices, pad_value=-1, output_device="cpu")
    assert output.tolist() == [[1, -1, -1], [1, 1, 1], [1, 1, -1]]
    assert output.device.type == "cpu"


def test_buffers_follow_replica_0_also_when_they_are_rebound(devices):
    class Remember(nn.BatchNorm1d):
        def forward(self, x):
            self.last = x.detach()[-1]
            return super().forward(x)

    module = Remember(2).to(devices[0])
    module.register_buffer("last", torch.zeros(2, device=devices[0]))
    expected = copy.deepcopy(module)
    x = torch.randn(9, 2, device=devices[0])
    data_parallel(module, x, devices=devices)
    expected(x[:3])
    torch.testing.assert_close(module.state_dict(), expected.state_dict())


def test_the_callers_input_and_module_are_left_as_they_were(devices):
    module = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(1, 1)).to(devices[0])
    attributes = [set(vars(each)) for each in module.modules()]
    x = -torch.ones(3, 1, device=devices[0])
    data_parallel(module, x, devices=devices)
    assert x.tolist() == [[-1]] * 3
    assert [set(vars(each)) for each in module.modules()] == attributes
    assert pickle.loads(pickle.dumps(data_parallel)) is data_parallel


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_outlives_the_call_even_without_the_garbage_collector(fails, devices):
    seen = []

    class Watched(nn.Linear):
        def forward(self, x):
            output = super().forward(x)
            seen.extend(weakref.ref(each) for each in (x, output, self) if each is not module)
            if fails:
                raise ArithmeticError
            return output

    module = Watched(2, 2).to(devices[0])
    threads = threading.active_count()
    gc.disable()
    try:
        try:
            data_parallel(module, torch.ones(3, 2), devices=devices)
        except ArithmeticError:
            assert fails
        assert [reference() for reference in seen] == [None] * 8
    finally:
        gc.enable()
    assert threading.active_count() == threads


@pytest.mark.parametrize("entries", [list("123"), tuple("12"), list(range(9)), np.arange(8)], ids=str)
def test_a_list_with_an_entry_for_each_row_is_never_paired_with_the_wrong_rows(entries):
    def numbers(batch):
        return torch.tensor([int(entry) for _, entry in zip(batch["x"], batch["entries"], strict=False)])

    module, batch, cpus = Call(numbers), {"x": torch.ones(len(entries)), "entries": entries}, ["cpu"] * 2
    with pytest.raises(ValueError, match=r"^inputs\[0\]\['entries'\] has one entry for each .* lists='split'"):
        data_parallel(module, batch, devices=cpus)
    assert torch.equal(data_parallel(module, batch, devices=cpus, lists="split"), module(batch))
    assert torch.equal(data_parallel(module, batch, devices=["cpu"]), module(batch))
    assert data_parallel(Call(lambda batch: batch["entries"] is entries), batch, devices=cpus, lists="share")


def test_without_a_gpu_or_a_list_it_is_a_plain_call(no_gpu):
    x, other = torch.ones(3), torch.ones(2)
    assert data_parallel(Call(lambda x, other: other), x, other=other) is other
    assert data_parallel(Call(torch.sum), x).shape == ()
    assert data_parallel(Call(lambda x: [x]), x, output_device="meta")[0].is_meta
    assert compat.data_parallel_workaround(Call(torch.add), x, x).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"devices": []}, ValueError, r"^devices must name at least one device, got \[\]$"),
        ({"devices": "cpu"}, TypeError, "^devices must be a list of devices, got 'cpu'$"),
        ({"devices": 2}, TypeError, "^devices must be a list of devices, got 2$"),
        ({"devices": ["cpu", "gpu0"]}, ValueError, r"^devices\[1\] is not a device: 'gpu0'$"),
        ({"devices": [-1]}, ValueError, r"^devices\[0\] is not a device: -1$"),
        ({"devices": [True]}, TypeError, r"^devices\[0\] must be a torch.device, a string or a GPU index, got True$"),
        ({"devices": [None]}, TypeError, r"^devices\[0\] must be .* got None$"),
        ({"devices": [99]}, ValueError, r"^devices\[0\] is not on this machine: 99 \(torch sees \d+ GPUs\)$"),
        ({"output_device": "cuda:99"}, ValueError, "^output_device is not on this machine: 'cuda:99'"),
        ({"reduce": "sum"}, ValueError, "^reduce must be one of None, 'mean', got 'sum'$"),
        ({"lists": "both"}, ValueError, "^lists must be one of None, 'split', 'share', got 'both'$"),
        ({"pad_value": "0"}, TypeError, "^pad_value must be a number, got '0'$"),
        ({"devices": ["cpu"], "mask": torch.ones(3)}, ValueError, r"inputs\[0\] has 4, kwargs\['mask'\] has 3$"),
        (
            {"devices": ["meta"]},
            ValueError,
            r"^module must be on devices\[0\], which is meta, but its 'weight' is on cpu$",
        ),
    ],
)
def test_a_bad_argument_is_named_before_the_module_runs(options, error, message):
    module = nn.BatchNorm1d(2)
    with pytest.raises(error, match=message):
        data_parallel(module, torch.randn(4, 2), **options)
    assert module.num_batches_tracked == 0


def test_only_a_module_can_be_replicated():
    with pytest.raises(TypeError, match=r"^module must be a torch\.nn\.Module, got <built-in function abs>$"):
        data_parallel(abs, torch.ones(2))
