"""torch's own data-parallel wrapper."""

from collections.abc import Sequence

import torch

import audioref_conformance as ac


@ac.data_parallel(needs_gpu=True, finds_devices=True)
def torch_data_parallel(module: torch.nn.Module, devices: Sequence[torch.device] | None) -> torch.nn.Module:
    return torch.nn.DataParallel(module, devices)
