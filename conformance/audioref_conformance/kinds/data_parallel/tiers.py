"""Where a rule is checked: on CPU replicas, on fake CUDA tensors, and on real GPUs."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from hypothesis import strategies as st

from audioref_conformance.kinds.data_parallel.probes import Probe, numbered_rows
from audioref_conformance.kinds.data_parallel.traits import DataParallelTrial
from audioref_conformance.kinds.toolkit import Skipped

CPU_TIER, FAKE_TIER, CUDA_TIER = "CPU replicas", "fake CUDA", "real CUDA"
NEEDS_GPU = "the subject needs real GPUs: run with --device cuda on a machine that has one"
REPLICAS = 4
BATCHES, QUICK_BATCHES = range(1, 10), (1, 2, 5)

Devices = list[torch.device]
Body = Callable[..., None]


def real_gpus(trial: DataParallelTrial, count: int) -> Devices:
    """``count`` GPUs from the run's own onwards, round again if there are too few."""
    return [torch.device("cuda", ((trial.device.index or 0) + i) % torch.cuda.device_count()) for i in range(count)]


def cpu_limit(trial: DataParallelTrial) -> int:
    if trial.traits.needs_gpu:
        raise Skipped(NEEDS_GPU)
    devices, chunks = [torch.device("cpu")] * 2, []

    def count_chunks(replica: Probe, x: torch.Tensor) -> torch.Tensor:
        chunks.append(len(x))
        return replica.transform(x)

    # Without a GPU, nn.DataParallel and its subclasses fall back to a plain call, which would pass every check.
    trial.call(Probe(count_chunks), devices)(numbered_rows(8, devices[0]))
    if chunks == [8]:
        raise Skipped(f"given two CPU devices it made one plain call, so {NEEDS_GPU}")
    return REPLICAS


def gpu_limit(trial: DataParallelTrial) -> int:
    if trial.device.type != "cuda":
        raise Skipped("needs a GPU and --device cuda")
    count = torch.cuda.device_count()
    if count == 1:
        trial.remark("there is one GPU, so all replicas shared it and nothing crossed between GPUs")
    return count if count > 1 else REPLICAS


def in_tiers(register: Callable[..., Any], applies: Any = None, **inputs: Any) -> Callable[[Body], Any]:
    """Decorates a requirement that runs on CPU replicas, then on real GPUs. ``register`` is ``KIND.must`` or so."""

    def decorate(body: Body) -> Any:
        requirement = add_tier(functools.partial(register, applies=applies), CPU_TIER, body, **inputs)
        add_tier(requirement.also, CUDA_TIER, body, **inputs)
        return requirement

    return decorate


def add_tier(
    register: Callable[..., Any],
    tier: str,
    body: Body,
    batches: Sequence[int] = (),
    given: Mapping[str, Any] | None = None,
) -> Any:
    """Register a part that calls ``body(trial, devices, rows)`` on the devices of ``tier``.

    Every pair of a replica count and one of ``batches`` (by default 1 to 9 rows) is pinned, smallest first. With
    ``given``, Hypothesis also draws larger pairs and those further inputs, for which ``body`` has defaults.
    """
    on_cpu = tier == CPU_TIER
    device_limit = cpu_limit if on_cpu else gpu_limit

    @functools.wraps(body)
    def run(trial: DataParallelTrial, replicas: int, rows: int, **inputs: Any) -> None:
        body(trial, [torch.device("cpu")] * replicas if on_cpu else real_gpus(trial, replicas), rows, **inputs)

    def pinned(trial: DataParallelTrial) -> list[dict[str, int]]:
        sizes = batches or (QUICK_BATCHES if trial.profile == "quick" else BATCHES)
        return [{"replicas": count, "rows": rows} for count in range(1, device_limit(trial) + 1) for rows in sizes]

    def drawn(trial: DataParallelTrial) -> dict[str, Any]:
        most = device_limit(trial) * (2 if on_cpu else 1)
        return {"replicas": st.integers(1, most), "rows": st.integers(1, 40), **(given or {})}

    return register(tier=tier, pinned=pinned, given=None if given is None else drawn, cost=2)(run)
