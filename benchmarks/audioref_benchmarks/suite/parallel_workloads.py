"""The model that the data-parallel benchmarks train, and DistributedDataParallel ranks that train it on demand."""

import contextlib
import functools
import multiprocessing
import os
import sys

import torch
import torch.distributed as dist
from torch import nn

LAYERS = 16
RANK_TIMEOUT_SECONDS = 120


def width_for(parameters):
    return round((parameters / LAYERS) ** 0.5)


@functools.lru_cache(maxsize=1)
def build_model(parameters, device):
    """Sixteen square layers. The norms keep gradients away from denormal numbers, which are slow on a CPU."""
    width = width_for(parameters)
    torch.manual_seed(0)
    blocks = (nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()) for _ in range(LAYERS))
    return nn.Sequential(*blocks).to(device)


def build_batch(rows, parameters, device):
    return torch.randn(rows, width_for(parameters), generator=torch.Generator().manual_seed(1)).to(device)


def train_step(model, forward, batch):
    """Forward and backward. Returns the last layer's bias gradient, by which contenders are compared."""
    model.zero_grad()
    forward(batch).square().mean().backward()
    return model[-1][1].bias.grad


@contextlib.contextmanager
def distributed_step(devices, parameters, rows, folder):
    """Yields a function that has one process for each device take a step, and returns rank 0's ``train_step``."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo"])
    threads = max(1, torch.get_num_threads() // len(devices))
    pipes, processes = [], []

    def step():
        for pipe in pipes:
            pipe.send(None)
        for rank, pipe in enumerate(pipes):
            if not pipe.poll(RANK_TIMEOUT_SECONDS):
                raise TimeoutError(f"rank {rank} didn't finish its step")
        answers = [pipe.recv() for pipe in pipes]
        return torch.from_numpy(answers[0])

    try:
        for rank in range(len(devices)):
            ours, theirs = context.Pipe()
            arguments = (theirs, rank, devices, parameters, rows, threads, str(folder / "rendezvous"))
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            pipes.append(ours)
            processes.append(process)
        step()  # DistributedDataParallel rebuilds its buckets after the first step.
        yield step
    finally:
        for process in processes:
            process.kill()
            process.join()


def _serve(pipe, rank, devices, parameters, rows, threads, rendezvous):
    device = devices[rank]
    torch.set_num_threads(threads)
    loopback = "lo" if sys.platform == "linux" else "lo0"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    store = dist.FileStore(rendezvous, len(devices))
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo", store=store, rank=rank, world_size=len(devices)
    )
    model = build_model(parameters, device)
    wrapped = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    batch = build_batch(rows, parameters, device).chunk(len(devices))[rank]
    while True:
        pipe.recv()
        gradient = train_step(model, wrapped, batch)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        pipe.send(gradient.cpu().numpy())
