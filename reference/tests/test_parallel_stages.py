"""The four stages of data parallelism, each alone."""

import collections
import dataclasses
import errno
import threading
import types

import numpy as np
import pytest
import torch
from torch import nn

from audioref.parallel import gather, parallel_apply, replicate, scatter

CPUS = ["cpu"] * 3
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Batch:
    mel: torch.Tensor
    name: str


class AttrDict(dict):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.__dict__ = self


@pytest.mark.parametrize("count", range(1, 6))
def test_chunks_are_those_of_torch_chunk(count):
    for rows in range(1, 14):
        x = torch.arange(rows)
        chunks = scatter(x, ["cpu"] * count)
        assert [chunk.tolist() for chunk in chunks] == [chunk.tolist() for chunk in x.chunk(count)]
        # The CUDA path asks torch for as many chunks as there turned out to be.
        assert [len(chunk) for chunk in x.chunk(len(chunks))] == [len(chunk) for chunk in chunks]


def test_containers_keep_their_types_through_scatter_and_gather():
    x = torch.arange(4)
    value = [
        Pair(x, None),
        Batch(x + 1, "speech"),
        AttrDict({"mel": x + 2}),
        collections.defaultdict(list, mel=x + 3),
        types.MappingProxyType({"mel": x + 4}),
        torch.sort(-x),
        (),
    ]
    chunks = scatter(value, CPUS)
    assert chunks[1][2].mel.tolist() == [4, 5]
    joined = gather(chunks)
    assert list(map(type, joined)) == list(map(type, value))
    found = [joined[0].left, joined[1].mel, joined[2].mel, joined[3]["mel"], joined[4]["mel"]]
    assert [each.tolist() for each in found] == [(x + shift).tolist() for shift in range(5)]
    assert (joined[0].right, joined[1].name, joined[3].default_factory) == (None, "speech", list)
    assert joined[5].values.tolist() == [-3, -2, -1, 0]


def test_scatter_shares_what_has_no_rows_and_keeps_one_tensor_one():
    x, settings, gain = torch.ones(2), {"hops": [1, 2]}, torch.tensor(3.0)
    for query, key, seen_settings, seen_gain, cls in scatter((x, x, settings, gain, Batch), CPUS):
        assert query is key
        assert seen_settings is settings
        assert cls is Batch
        assert seen_gain == 3
        assert seen_gain is not gain


def test_scatter_names_the_tensors_that_it_cannot_split():
    message = r"^every tensor must have the same batch size on axis 0, but inputs\[0\] has 2, inputs\[1\]\['a'\] has 3$"
    with pytest.raises(ValueError, match=message):
        scatter([torch.ones(2), {"a": torch.ones(3)}], CPUS)
    with pytest.raises(TypeError, match=r"^inputs\['x'\] is a PackedSequence"):
        scatter({"x": nn.utils.rnn.pack_sequence([torch.ones(2, 1)])}, CPUS)


def test_replicas_list_their_own_copies_of_parameters_and_buffers():
    module = nn.Sequential(nn.Linear(2, 2, bias=False), nn.BatchNorm1d(2), nn.InstanceNorm1d(2)).eval()
    module.register_module("absent", None)
    first, *others = replicate(module, ["cpu:0", torch.device("cpu"), "cpu"])
    assert first is module
    assert len(others) == 2
    for replica in others:
        assert not replica[1].training
        assert (replica[0].bias, replica[2].running_mean, replica.absent) == (None, None, None)
        assert list(dict(replica.named_parameters())) == ["0.weight", "1.weight", "1.bias"]
        torch.testing.assert_close(replica.state_dict(), module.state_dict())
    assert len({tensor.data_ptr() for each in (first, *others) for tensor in each.state_dict().values()}) == 3 * 6


@pytest.mark.parametrize("wrap", ["stored method", "torch.compile", "Module.compile"])
def test_a_replica_never_runs_on_the_originals_weights(wrap):
    module = nn.Linear(1, 1, bias=False)
    if wrap == "stored method":
        module.forward = module.forward
    elif wrap == "torch.compile":
        module = torch.compile(module, backend="eager")
    else:
        module.compile(backend="eager")
    replica = replicate(module, CPUS)[1]
    next(replica.parameters()).data.fill_(7)
    assert replica(torch.ones(1, 1)).item() == 7
    assert [abs(parameter.item()) <= 1 for parameter in module.parameters()] == [True]


def test_a_lazy_module_is_refused_by_name():
    with pytest.raises(ValueError, match=r"^module's 'weight' is not initialised: call a lazy module once"):
        replicate(nn.LazyLinear(2), CPUS)


def test_replicas_run_at_the_same_time_and_answer_in_order():
    barrier = threading.Barrier(3, timeout=60)

    def meet(x, shift=0):
        barrier.wait()
        return x + shift

    assert parallel_apply([meet] * 3, [1, (2,), [3, 10]]) == [1, 2, 13]
    assert parallel_apply([meet] * 3, [1, 2, 3], [{}, {"shift": 5}, {}], CPUS) == [1, 7, 3]
    assert parallel_apply([], []) == []


@pytest.mark.parametrize(
    "mode",
    [
        torch.enable_grad,
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.autocast("cpu", torch.float16, cache_enabled=False),
    ],
)
def test_every_replica_runs_in_the_callers_modes(mode):
    def modes():
        flags = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_cache_enabled()
        return *flags, (torch.ones(1, 1) @ torch.ones(1, 1)).dtype

    with mode():
        expected = modes()
        assert parallel_apply([modes] * 3, [()] * 3) == [expected] * 3
        assert modes() == expected


class TwoPartError(Exception):
    def __init__(self, code, detail):
        super().__init__(code, detail)
        self.code = code


@pytest.mark.parametrize(
    ("error", "arguments", "notes"),
    [
        (ValueError("too loud"), ("too loud (in replica 1 on meta)",), None),
        (StopIteration(), ("in replica 1 on meta",), None),
        (KeyError("mel"), ("mel", "in replica 1 on meta"), None),
        (TwoPartError("clip", "x"), ("clip", "x"), ["in replica 1 on meta"]),
        (OSError(errno.ENOENT, "gone"), (errno.ENOENT, "gone"), ["in replica 1 on meta"]),
        (SystemExit(3), (3,), ["in replica 1 on meta"]),
    ],
)
def test_the_first_failing_replicas_own_exception_reaches_the_caller(error, arguments, notes):
    def fail(_, exception):
        raise exception

    x = torch.ones(1, device="meta")
    with pytest.raises(type(error)) as caught:
        parallel_apply([abs, fail, fail], [1, (x, error), (x, RuntimeError())])
    assert caught.value is error
    assert (error.args, getattr(error, "__notes__", None)) == (arguments, notes)


@pytest.mark.parametrize(("name", "value"), [("inputs", [1]), ("kwargs", [{}]), ("devices", ["cpu"])])
def test_parallel_apply_wants_one_entry_for_each_replica(name, value):
    with pytest.raises(ValueError, match=f"^{name} must have one entry for each of the 2 replicas, got 1$"):
        parallel_apply([abs, abs], **{"inputs": [1, 2], name: value})


def test_gather_pads_the_end_of_every_later_axis():
    joined = gather([torch.ones(1, 2, 1), torch.full((2, 1, 2), 2.0)], pad_value=-torch.inf)
    assert joined.nan_to_num(neginf=0).tolist() == [[[1, 0], [1, 0]], [[2, 2], [0, 0]], [[2, 2], [0, 0]]]
    masks = [torch.zeros(1, 1, dtype=torch.bool), torch.zeros(1, 2, dtype=torch.bool)]
    assert gather(masks, pad_value=True).tolist() == [[False, True], [False, False]]
    assert gather([mask.to(torch.uint8) for mask in masks], pad_value=0).tolist() == [[0, 0], [0, 0]]


def test_the_mean_weighs_scalars_and_leaves_other_outputs_alone():
    outputs = [{"hits": torch.tensor(n), "rows": torch.tensor([n])} for n in (4, 8)]
    joined = gather(outputs, reduce="mean", chunk_sizes=[3, 1])
    assert (joined["hits"].item(), joined["rows"].tolist()) == (5, [4, 8])
    assert gather([torch.tensor(2.0), torch.tensor(torch.nan)], reduce="mean", chunk_sizes=[2, 0]).item() == 2
    assert gather([torch.tensor(2.0), torch.tensor(4.0)], reduce="mean", chunk_sizes=[0, 0]).item() == 3


def test_gather_goes_to_the_output_device():
    assert gather([torch.ones(1)], "meta").is_meta
    assert gather([torch.ones(1, device="meta"), torch.ones(1)]).is_meta


ONE = torch.ones(1, 2)
BYTES = [ONE.byte(), ONE.byte()[:, :1]]


@pytest.mark.parametrize(
    ("outputs", "options", "error", "message"),
    [
        (
            [ONE, ONE.T],
            {},
            ValueError,
            r"^output differs after axis 0: .* \(1, 2\), replica 1 gave \(2, 1\). Pass pad_",
        ),
        (
            [ONE, ONE[0]],
            {"pad_value": 0},
            ValueError,
            r"^output has different numbers of axes: replica 0 gave \(1, 2\)",
        ),
        ([ONE, ONE.long()], {}, ValueError, "^output has different dtypes: .*float32, replica 1 gave torch.int64$"),
        ([[ONE], [None]], {}, TypeError, r"^output\[0\] has different types: .* Tensor, replica 1 gave NoneType$"),
        ([{"a": 1}, {"b": 1}], {}, ValueError, r"^output has different keys: .* \['a'\], replica 1 gave \['b'\]$"),
        ([[1], [1, 2]], {}, ValueError, r"^output has different keys: replica 0 gave \[0\], replica 1 gave \[0, 1\]$"),
        ([0.5, 0.25], {}, TypeError, "^output is not a tensor, .* replica 0 gave 0.5, replica 1 gave 0.25$"),
        ([np.ones(1), np.ones(1)], {}, TypeError, "^output is not a tensor"),
        (BYTES, {"pad_value": -1}, ValueError, "^pad_value=-1 does not fit output, which is torch.uint8$"),
        (BYTES, {"pad_value": 0.5}, ValueError, "^pad_value=0.5 does not fit"),
        (
            [ONE],
            {"reduce": "mean"},
            ValueError,
            "^reduce='mean' needs chunk_sizes for each of the 1 outputs, got None$",
        ),
        ([ONE], {"reduce": "mean", "chunk_sizes": [1, 1]}, ValueError, r"got \[1, 1\]$"),
        ([ONE], {"reduce": "mean", "chunk_sizes": [-1]}, ValueError, r"^chunk_sizes\[0\] must be at least 0, got -1$"),
        ([ONE], {"reduce": "sum"}, ValueError, "^reduce must be one of"),
        ([], {}, ValueError, r"^outputs must hold the output of at least one replica, got \[\]$"),
        (ONE, {}, TypeError, "^outputs must be a list with one entry for each replica, got tensor"),
    ],
)
def test_outputs_that_cannot_be_joined_are_named(outputs, options, error, message):
    with pytest.raises(error, match=message):
        gather(outputs, **options)
