"""The reference's subjects."""

from collections.abc import Sequence
from typing import Any

import torch

from audioref import parallel
from audioref_conformance.kinds.data_parallel.contract import KIND


class _Wrapper:
    def __init__(self, module: torch.nn.Module, devices: Sequence[torch.device] | None, **options: Any) -> None:
        self.module, self.options = module, {"devices": devices, **options}

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        return parallel.data_parallel(self.module, *inputs, **self.options, **kwargs)

    def scatter(self, inputs: Any, kwargs: Any, devices: Sequence[torch.device]) -> Any:
        return tuple(zip(*parallel.scatter((inputs, kwargs), devices), strict=True))

    def gather(self, outputs: Sequence[Any], output_device: torch.device) -> Any:
        return parallel.gather(outputs, output_device)


@KIND(finds_devices=True)
def data_parallel(module: torch.nn.Module, devices: Sequence[torch.device] | None) -> _Wrapper:
    return _Wrapper(module, devices)


@KIND(finds_devices=True, scalars="mean", pad_value=-1.0)
def data_parallel_mean_padded(module: torch.nn.Module, devices: Sequence[torch.device] | None) -> _Wrapper:
    return _Wrapper(module, devices, reduce="mean", pad_value=-1.0)
