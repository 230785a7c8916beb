"""What ``--device`` means inside a worker: which GPUs it has, which one a rank takes, and whether they still work."""

import contextlib
import os
import traceback
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

from audioref_conformance.engine import simulated
from audioref_conformance.engine.errors import RankFault, Skipped, UsageError
from audioref_conformance.engine.options import NO_GPU, Options

SIMULATED_TIER = "simulated CUDA"


def describe_devices(options: Options) -> dict[str, Any]:
    """What the results record of the run's devices. Raises ``UsageError`` if this machine lacks them."""
    device, (kind, _, index) = options.device, options.device.partition(":")
    if options.simulated_devices:
        return {"gpu": "simulated", "gpu_count": 0, "backend": "gloo"}
    if device == "cpu":
        return {"gpu": "", "gpu_count": 0, "backend": "gloo"}
    if not (kind == "cuda" and (device == kind or index.isdecimal())):
        raise UsageError(f"unknown device {device!r}: use cpu, cuda, cuda:N, simulated, or simulated:N for 1 to 16")
    if not torch.cuda.is_available():
        raise UsageError(
            f"device {device} can't be used: torch {torch.__version__} finds no CUDA GPU on this machine; "
            "--device simulated needs none"
        )
    count = torch.cuda.device_count()
    if index and int(index) >= count:
        raise UsageError(f"device {device} can't be used: the last GPU here is cuda:{count - 1}")
    backend = f"nccl for up to {count} ranks, then gloo" if count > 1 and dist.is_nccl_available() else "gloo"
    return {"gpu": torch.cuda.get_device_name(first_device(options)), "gpu_count": count, "backend": backend}


def prepare_process(options: Options) -> None:
    """Before the target is imported, since it may look for GPUs at once."""
    if options.simulated_devices or options.device == NO_GPU:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if options.simulated_devices and not simulated.why_unavailable():
        simulated.turn_on(options.simulated_devices)


def use_full_precision() -> None:
    """Turn TF32 off, which cuDNN uses by default and scripts often ask for: tolerances are those of float32."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    if hasattr(torch.backends, "fp32_precision"):  # From torch 2.9 on, these would still inherit it.
        cudnn: Any = torch.backends.cudnn
        cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"


def first_device(options: Options) -> torch.device:
    if options.simulated_devices or options.device == "cuda":
        return torch.device("cuda", 0)
    return torch.device("cpu" if options.device == NO_GPU else options.device)


def rank_device(options: Options, rank: int, world_size: int) -> torch.device:
    """Under NCCL, GPUs from the run's own onwards."""
    first = first_device(options)
    if rank == 0 or _backend(options, world_size) == "gloo":
        return first
    return torch.device("cuda", (first.index + rank) % torch.cuda.device_count())


def start_group(options: Options, store: Any, rank: int, world_size: int) -> None:
    """Join a process group, and pay for starting CUDA and NCCL now, not within the first example's time limit."""
    use_full_precision()
    device = rank_device(options, rank, world_size)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        os.environ["LOCAL_RANK"] = str(device.index)  # Scripts take it for their GPU.
    dist.init_process_group(_backend(options, world_size), store=store, rank=rank, world_size=world_size)
    if device.type == "cuda":
        one = torch.ones(1, 1, device=device)
        dist.all_reduce(one @ one)
        torch.cuda.synchronize()


def _backend(options: Options, world_size: int) -> str:
    """NCCL alone, as in training, so that reducing a CPU tensor fails. It refuses two ranks on one GPU."""
    has_gpus = first_device(options).type == "cuda" and torch.cuda.device_count() >= world_size
    return "nccl" if has_gpus and dist.is_nccl_available() else "gloo"


@contextlib.contextmanager
def simulated_gpus(count: int) -> Iterator[None]:
    """Simulated devices for a block, in a process that has none. What they can't run is skipped."""
    if reason := simulated.why_unavailable():
        raise Skipped(reason)
    with simulated.devices(count):
        try:
            yield
        finally:
            check_devices()


def check_devices() -> None:
    """End the requirement if a simulated device had to refuse something, or if CUDA can no longer be used.

    After a device-side assert every call fails, so shrinking would only find inputs that have nothing to do with it.
    """
    if refusal := simulated.take_refusal():
        raise Skipped(refusal)
    if error := fatal_error():
        raise RankFault(f"left the GPU unusable: {error}", cause=error)


def fatal_error() -> str:
    """Why CUDA can no longer be used in this process, if it can't."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return ""


def left_a_tensor_behind(error: BaseException) -> bool:
    """Whether ``error`` is about mixed devices in a module that was moved to a GPU. The adapter did its part."""
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    modules = [owner for owner in owners if isinstance(owner, torch.nn.Module)]
    was_moved = any(tensor.is_cuda for module in modules for tensor in (*module.parameters(), *module.buffers()))
    return was_moved and "same device" in str(error)
