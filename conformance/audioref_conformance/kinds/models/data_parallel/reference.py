"""The reference's subjects."""

from collections.abc import Sequence
from typing import Any

import torch

from audioref import parallel
from audioref_conformance.kinds.models.data_parallel.contract import KIND
from audioref_conformance.kinds.models.data_parallel.inputs import TOLERANCE, Probe, numbered_rows
from audioref_conformance.kinds.models.data_parallel.tiers import BATCHES, cpu_limit, gpu_limit, take_gpus
from audioref_conformance.kinds.models.data_parallel.traits import DataParallelTrial


class _Wrapper:
    def __init__(self, module: torch.nn.Module, devices: Sequence[torch.device] | None, **options: Any) -> None:
        self.module, self.options = module, {"devices": devices, **options}

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        return parallel.data_parallel(self.module, *inputs, **self.options, **kwargs)

    def scatter(self, inputs: Any, kwargs: Any, devices: Sequence[torch.device]) -> Any:
        return tuple(zip(*parallel.scatter((inputs, kwargs), devices), strict=True))

    def gather(self, outputs: Sequence[Any], output_device: torch.device) -> Any:
        return parallel.gather(outputs, output_device)


@KIND.reference(finds_devices=True)
def data_parallel(module: torch.nn.Module, devices: Sequence[torch.device] | None) -> _Wrapper:
    return _Wrapper(module, devices)


@KIND.reference(finds_devices=True, scalars="mean", pad_value=-1.0)
def data_parallel_mean_padded(module: torch.nn.Module, devices: Sequence[torch.device] | None) -> _Wrapper:
    return _Wrapper(module, devices, reduce="mean", pad_value=-1.0)


def _every_split(trial: DataParallelTrial) -> list[dict[str, int]]:
    most = gpu_limit(trial) if trial.device.type == "cuda" else cpu_limit(trial)
    return [{"replicas": replicas, "rows": rows} for replicas in range(1, most + 1) for rows in BATCHES]


@KIND.baseline(tolerance=TOLERANCE, pinned=_every_split)
def _outputs_and_gradients(trial: DataParallelTrial, replicas: int, rows: int) -> list[dict[str, Any]]:
    devices = take_gpus(trial, replicas) if trial.device.type == "cuda" else [trial.device] * replicas
    module, x = Probe().to(devices[0]), numbered_rows(rows, devices[0])
    results = []
    for wrap in (trial.call, _Wrapper):
        module.zero_grad()
        output = wrap(module, devices)(x)
        output.square().sum().backward()
        results.append({"values": output, "gradient": module.inner.weight.grad})
    return results
