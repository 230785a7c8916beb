"""The model that the data-parallel benchmarks train, and DistributedDataParallel ranks that time their own steps."""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from audioref_conformance.engine import simulated

LAYERS = 16
RANK_TIMEOUT_SECONDS = 300
# DistributedDataParallel rebuilds its buckets in the second step.
_WARM_UP_STEPS = 2


def width_for(parameters: int) -> int:
    return round((parameters / LAYERS) ** 0.5)


def build_model(parameters: int, device: torch.device) -> nn.Sequential:
    """Sixteen square layers. The norms keep gradients away from denormal numbers, which are slow on a CPU."""
    width = width_for(parameters)
    torch.manual_seed(0)
    blocks = (nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()) for _ in range(LAYERS))
    return nn.Sequential(*blocks).to(device)


def build_batch(rows: int, parameters: int, device: torch.device) -> Tensor:
    return torch.randn(rows, width_for(parameters), generator=torch.Generator().manual_seed(1)).to(device)


def train_step(model: Any, forward: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
    """Forward and backward. Returns the last layer's bias gradient, by which contenders are compared."""
    model.zero_grad()
    forward(batch).square().mean().backward()
    return model[-1][1].bias.grad


def time_distributed_steps(
    devices: list[torch.device], parameters: int, rows: int, rounds: int
) -> tuple[list[float], Tensor]:
    """With one process for each device: the slowest rank's seconds in each step, and rank 0's ``train_step``."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "torch._dynamo"])
    threads = max(1, torch.get_num_threads() // len(devices))
    # Leaving the pool ends its processes, also when a rank hangs.
    with tempfile.TemporaryDirectory() as folder, context.Pool(len(devices)) as pool:
        settings = devices, parameters, rows, rounds, threads, f"{folder}/rendezvous", simulated.is_on()
        calls = [(rank, *settings) for rank in range(len(devices))]
        durations, gradients = zip(*pool.starmap_async(_train, calls, 1).get(RANK_TIMEOUT_SECONDS), strict=True)
    return [max(step) for step in zip(*durations, strict=True)], torch.tensor(gradients[0])


def _train(
    rank: int,
    devices: list[torch.device],
    parameters: int,
    rows: int,
    rounds: int,
    threads: int,
    rendezvous: str,
    is_simulated: bool,
) -> tuple[list[float], list[float]]:
    device = devices[rank]
    torch.set_num_threads(threads)
    loopback = "lo" if sys.platform == "linux" else "lo0"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    if is_simulated:
        simulated.turn_on(len(devices))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=dist.FileStore(rendezvous, len(devices)), rank=rank, world_size=len(devices))
    model = build_model(parameters, device)
    wrapped = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    batch = build_batch(rows, parameters, device).chunk(len(devices))[rank]
    durations = []
    for _ in range(_WARM_UP_STEPS + rounds):
        dist.barrier()
        began = time.perf_counter()
        gradient = train_step(model, wrapped, batch)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        durations.append(time.perf_counter() - began)
    dist.destroy_process_group()
    return durations[_WARM_UP_STEPS:], gradient.tolist()
