"""Which device each tensor is on."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.data_parallel.contract import KIND
from audioref_conformance.kinds.data_parallel.probes import TOLERANCE, Probe, numbered_rows
from audioref_conformance.kinds.data_parallel.requirements.results import keywords
from audioref_conformance.kinds.data_parallel.tiers import CUDA_TIER, FAKE_TIER, NEEDS_GPU, Devices, add_tier
from audioref_conformance.kinds.data_parallel.traits import DataParallelTrial
from audioref_conformance.kinds.toolkit import Skipped, Violation, expect, expect_close, need

_FAKE_CASES = [
    {"gpus": gpus, "rows": rows, "source": source}
    # An order that doesn't start at 0 shows code that takes a replica's number for its GPU.
    for gpus in ([0, 1], [0, 1, 2, 3], [2, 0, 3])
    for rows in (1, 5, 8)
    for source in ("first GPU", "cpu")
]


@contextlib.contextmanager
def _fake_gpus() -> Iterator[None]:
    """Tensors on cuda:0 to cuda:3 that have no memory, and refuse to be mixed as real ones do."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    with FakeTensorMode():
        try:
            for source in ("cuda:0", "cpu"):
                chunks = nn.parallel.scatter(torch.empty(4, device=source), [0, 1, 2, 3])
                nn.parallel.gather(chunks, 3).to("cuda:1")
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise Skipped(f"torch {torch.__version__} can't scatter fake CUDA tensors here: {reason}") from None
        try:
            yield
        except Violation:
            raise
        except Exception as error:
            if any(words in str(error) for words in ("same device", "different devices")):
                raise
            # Streams, device counts and tensor values need a driver, and a sound subject may use them.
            reason = f"{type(error).__name__}: {error}".partition("\n")[0]
            raise Skipped(f"the subject needs real GPUs, since on fake ones it raised {reason}") from None


def _with_stages(trial: DataParallelTrial, devices: Devices, *stages: str) -> Any:
    wrapper = trial.call(nn.Identity(), devices)
    need(wrapper, *stages)
    if isinstance(wrapper, nn.DataParallel) and not hasattr(wrapper, "dim"):
        wrapper.dim = 0  # Without a GPU its constructor returns before it stores the default.
    return wrapper


@keywords.also(tier=FAKE_TIER, pinned=[{"replicas": 2, "rows": 1}, {"replicas": 4, "rows": 5}])
def _no_replica_has_only_keywords(trial: DataParallelTrial, replicas: int, rows: int) -> None:
    devices = [torch.device("cuda", index) for index in range(replicas)]
    with _fake_gpus():
        x = torch.empty(rows, 3, device=devices[0])
        inputs, kwargs = _with_stages(trial, devices, "scatter").scatter((x,), {"power": 2}, devices)
        for number, (positional, named) in enumerate(zip(inputs, kwargs, strict=False)):
            expect(len(positional) == 1, f"scatter gave replica {number} the keywords {named} and no input")
            expect(named == {"power": 2}, f"scatter gave replica {number} the keywords {named}, expected power=2")


@KIND.must(tier=FAKE_TIER, pinned=_FAKE_CASES)
def placement(trial: DataParallelTrial, gpus: list[int], rows: int, source: str) -> None:
    """Chunk i and replica i are on `devices[i]`, and the outputs are gathered on the output device.

    Otherwise the forward pass crashes on mixed devices, or one GPU does all the work while the others idle.
    """
    devices = [torch.device("cuda", index) for index in gpus]
    with _fake_gpus():
        wrapper = _with_stages(trial, devices, "scatter", "gather")
        x = torch.empty(rows, 3, device="cpu" if source == "cpu" else devices[0])
        inputs, kwargs = wrapper.scatter((x, {"mel": x + 1}), {"mask": x > 0} if trial.traits.keywords else {}, devices)
        expect(len(inputs) > 1 or rows == 1, f"scatter made {len(inputs)} chunk for {len(devices)} devices")
        # With fewer rows than devices, a subject may leave any of them idle.
        free = list(devices)
        for number, (chunk, batch) in enumerate(inputs):
            tensors = [chunk, batch["mel"], *([kwargs[number]["mask"]] if trial.traits.keywords else [])]
            places = sorted({str(tensor.device) for tensor in tensors})
            wanted = free if rows < len(devices) else [devices[number]]
            placed = len(places) == 1 and chunk.device in wanted
            expect(placed, f"chunk {number} is on {' and '.join(places)}, expected {devices[number]}")
            free.remove(chunk.device)
        for destination in (devices[0], devices[-1]):
            joined = wrapper.gather([{"logits": chunk * 2} for chunk, _ in inputs], destination)["logits"]
            expect(joined.device == destination, f"gather to {destination} left the output on {joined.device}")


def placement_of_replicas(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    places = []

    def locate(replica: Probe, x: Tensor) -> Tensor:
        found = {"input": x.device, "weights": replica.inner.weight.device, "buffers": replica.calls.device}
        expect(len(set(found.values())) == 1, "a replica had " + ", ".join(f"{k} on {v}" for k, v in found.items()))
        places.append(x.device)
        return replica.transform(x)

    joined = trial.call(Probe(locate).to(devices[0]), devices)(numbered_rows(rows * len(devices), devices[0]))
    used, given = sorted(map(str, places)), sorted(map(str, devices))
    expect(used == given, f"with {rows} rows for each device, replicas ran on {used}, expected {given}")
    expect(joined.device == devices[0], f"the output is on {joined.device}, expected {devices[0]}")


add_tier(placement.also, CUDA_TIER, placement_of_replicas, batches=[4])


@KIND.must(applies={"finds_devices": [True]}, tier="this machine")
def default_devices(trial: DataParallelTrial) -> None:
    """Given no devices it uses the machine's GPUs, and on a machine without any it is a plain call.

    A script that indexes an empty list of GPUs can't be debugged or tested on a laptop.
    """
    if trial.traits.needs_gpu and not torch.cuda.is_available():
        raise Skipped(NEEDS_GPU)
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    module, x = Probe().to(device), numbered_rows(5, device)
    expect_close(trial.call(module, None)(x), module(x), "the output", TOLERANCE)
