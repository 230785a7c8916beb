"""Check a data-parallel wrapper: audioref check THIS_FILE, and on a machine with GPUs add --device cuda."""

from typing import Any

import torch

import audioref
import audioref_conformance as ac


@ac.data_parallel(
    needs_gpu=False,  # True if it can't put replicas on CPU devices, like nn.DataParallel; it gets simulated GPUs
    finds_devices=True,  # it also takes devices=None
    keywords=True,  # it passes keyword arguments on to the module
    scalars="per_replica",  # or "mean": 0-d outputs become the mean over the batch
    buffers="first",  # or "averaged" over the replicas
    pad_value=None,  # or what it pads outputs of unequal lengths with
)
def my_data_parallel(module: torch.nn.Module, devices: list[torch.device] | None) -> Any:
    # `devices` is a list of torch.device, such as [cpu, cpu, cpu]. The module is on the first already.
    # Return something to call in the module's place. For a class, that is: return MyDataParallel(module, devices)
    # If it has nn.DataParallel's `scatter` and `gather` methods, their placement is checked too.
    return lambda *inputs, **kwargs: audioref.data_parallel(module, *inputs, devices=devices, **kwargs)
