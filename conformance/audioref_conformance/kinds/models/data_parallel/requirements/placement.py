"""Which device each tensor is on."""

from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.models.data_parallel.contract import KIND
from audioref_conformance.kinds.models.data_parallel.driver import gathered, joined_output, scattered
from audioref_conformance.kinds.models.data_parallel.inputs import TOLERANCE, Probe, numbered_rows
from audioref_conformance.kinds.models.data_parallel.tiers import CUDA_TIER, SIMULATED_TIER, Devices
from audioref_conformance.kinds.models.data_parallel.traits import DataParallelTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, expect, expect_close


def _simulated_cases(trial: DataParallelTrial) -> list[dict[str, Any]]:
    if trial.options.uses_real_gpus:
        raise NotApplicable("the run has real GPUs")
    return _cases(trial)


def _real_cases(trial: DataParallelTrial) -> list[dict[str, Any]]:
    if not trial.options.uses_real_gpus:
        raise Skipped("needs a GPU and --device cuda")
    return _cases(trial)


def _cases(trial: DataParallelTrial) -> list[dict[str, Any]]:
    with trial.with_gpus():
        count = torch.cuda.device_count()
    if count == 1:
        raise Skipped("there is one GPU, so nothing can be misplaced; --device simulated gives four")
    # An order that doesn't start at 0 shows code that takes a replica's number for its GPU.
    orders = dict.fromkeys([(0, 1), tuple(range(count)), (2, 0, 3) if count > 3 else (1, 0)])
    return [{"gpus": list(gpus), "rows": rows} for gpus in orders for rows in (1, 5, 8)]


@KIND.must(tier=SIMULATED_TIER, pinned=_simulated_cases)
def placement(trial: DataParallelTrial, gpus: list[int], rows: int) -> None:
    """Chunk i and replica i are on `devices[i]`, and the outputs are gathered on the output device.

    Otherwise the forward pass crashes on mixed devices, or one GPU does all the work while the others idle.
    """
    devices = [torch.device("cuda", index) for index in gpus]
    with trial.with_gpus():
        if _takes_every_gpu(trial):
            trial.remark("it takes all the machine's GPUs, whatever the list says")
            devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
        wrapper = trial.call(Probe().to(devices[0]), devices)
        if hasattr(wrapper, "scatter") and hasattr(wrapper, "gather"):
            for source in (devices[0], torch.device("cpu")):
                _expect_stages_to_place(trial, wrapper, devices, numbered_rows(rows, source))
        expect_replicas_on(trial, devices, rows)


placement.also(tier=CUDA_TIER, pinned=_real_cases)(placement.parts[0].body)


def _takes_every_gpu(trial: DataParallelTrial) -> bool:
    """Much code has no argument for the devices."""
    count = torch.cuda.device_count()
    all_but_the_last = [torch.device("cuda", index) for index in range(count - 1)]
    places, _ = _run_replicas(trial, all_but_the_last, 4 * count)
    return len(set(places)) == count


def _run_replicas(trial: DataParallelTrial, devices: Devices, rows: int) -> tuple[Devices, Tensor]:
    places = []

    def locate(replica: Probe, x: Tensor) -> Tensor:
        found = {"input": x.device, "weights": replica.inner.weight.device, "buffers": replica.calls.device}
        expect(len(set(found.values())) == 1, "a replica had " + ", ".join(f"{k} on {v}" for k, v in found.items()))
        places.append(x.device)
        return replica.transform(x)

    wrapper = trial.call(Probe(locate).to(devices[0]), devices)
    return places, joined_output(trial, wrapper, numbered_rows(rows, devices[0]))


def expect_replicas_on(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    places, joined = _run_replicas(trial, devices, rows * len(devices))
    used, given = sorted(map(str, places)), sorted(map(str, devices))
    expect(used == given, f"with {rows} rows for each device, replicas ran on {used}, expected {given}")
    expect(joined.device == devices[0], f"the output is on {joined.device}, expected {devices[0]}")


def _expect_stages_to_place(trial: DataParallelTrial, wrapper: Any, devices: Devices, x: Tensor) -> None:
    inputs = scattered(trial, wrapper, x, devices)
    expect(
        min(2, len(x)) <= len(inputs) <= len(devices), f"scatter made {len(inputs)} chunks for {len(devices)} devices"
    )
    # With fewer rows than devices, a subject may leave any of them idle.
    free = list(devices)
    for number, tensors in enumerate(inputs):
        chunk = tensors[0]
        places = sorted({str(tensor.device) for tensor in tensors})
        wanted = free if len(x) < len(devices) else [devices[number]]
        placed = len(places) == 1 and chunk.device in wanted
        expect(placed, f"from {x.device}, chunk {number} is on {' and '.join(places)}, expected {devices[number]}")
        free.remove(chunk.device)
    for destination in (devices[0], devices[-1]):
        joined = gathered(trial, wrapper, [tensors[0] * 2 for tensors in inputs], destination)
        expect(joined.device == destination, f"gather to {destination} left the output on {joined.device}")


def _expect_plain_output(trial: DataParallelTrial) -> None:
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    module, x = Probe().to(device), numbered_rows(5, device)
    expect_close(trial.call(module, None)(x), module(x), "the output", TOLERANCE)


@KIND.must(applies={"finds_devices": [True]}, tier="no GPU")
def default_devices(trial: DataParallelTrial) -> None:
    """Given no devices it uses the machine's GPUs, and on a machine without any it is a plain call.

    A script that indexes an empty list of GPUs can't be debugged or tested on a laptop.
    """
    trial.without_gpu(_expect_plain_output)


@default_devices.also(tier=SIMULATED_TIER)
def _finds_simulated_devices(trial: DataParallelTrial) -> None:
    if not trial.options.simulated_devices:
        raise NotApplicable("needs --device simulated")
    _expect_plain_output(trial)


@default_devices.also(tier=CUDA_TIER)
def _finds_real_gpus(trial: DataParallelTrial) -> None:
    if not trial.options.uses_real_gpus:
        raise Skipped("needs a GPU and --device cuda")
    _expect_plain_output(trial)
