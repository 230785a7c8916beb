"""Where a rule is checked: on CPU replicas, on simulated devices, and on real GPUs."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from hypothesis import strategies as st

from audioref_conformance.kinds.models.data_parallel.inputs import Probe, numbered_rows
from audioref_conformance.kinds.models.data_parallel.traits import DataParallelTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped

CPU_TIER, SIMULATED_TIER, CUDA_TIER = "CPU replicas", "simulated CUDA", "real CUDA"
REPLICAS = 4
BATCHES, QUICK_BATCHES = range(1, 10), (1, 2, 5)

Devices = list[torch.device]
Body = Callable[..., None]


def take_gpus(trial: DataParallelTrial, count: int) -> Devices:
    """``count`` GPUs from the run's own onwards, round again if there are too few."""
    return [torch.device("cuda", ((trial.device.index or 0) + i) % torch.cuda.device_count()) for i in range(count)]


def cpu_limit(trial: DataParallelTrial) -> int:
    if trial.traits.needs_gpu:
        raise NotApplicable("the subject declares needs_gpu=True")
    if _makes_a_plain_call(trial):
        raise Skipped("given two CPU devices it made one plain call")
    return REPLICAS


def _makes_a_plain_call(trial: DataParallelTrial) -> bool:
    """Without a GPU, nn.DataParallel and its subclasses do, and would pass every check."""
    devices, chunks = [torch.device("cpu")] * 2, []

    def count_chunks(replica: Probe, x: torch.Tensor) -> torch.Tensor:
        chunks.append(len(x))
        return replica.transform(x)

    trial.call(Probe(count_chunks), devices)(numbered_rows(8, devices[0]))
    return chunks == [8]


def gpu_limit(trial: DataParallelTrial) -> int:
    with trial.with_gpus():
        count = torch.cuda.device_count()
    if count == 1:
        trial.remark("there is one GPU, so all replicas shared it and nothing crossed between GPUs")
    return count if count > 1 else REPLICAS


def device_limit(trial: DataParallelTrial, tier: str) -> int:
    """The most replicas that ``tier`` has room for, if this run reaches it."""
    if tier == SIMULATED_TIER and not trial.options.simulated_devices:
        stands_in_for_cpu = trial.device.type == "cpu" and _makes_a_plain_call(trial)
        if not stands_in_for_cpu:
            raise NotApplicable("needs --device simulated")
    if tier == CUDA_TIER and not trial.options.uses_real_gpus:
        raise Skipped("needs a GPU and --device cuda")
    return cpu_limit(trial) if tier == CPU_TIER else gpu_limit(trial)


def in_tiers(register: Callable[..., Any], applies: Any = None, **inputs: Any) -> Callable[[Body], Any]:
    """Decorates a requirement to run on CPU replicas, then on the run's GPUs. ``register`` is like ``KIND.must``."""

    def decorate(body: Body) -> Any:
        requirement = add_tier(functools.partial(register, applies=applies), CPU_TIER, body, **inputs)
        add_tier(requirement.also, SIMULATED_TIER, body, **inputs)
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

    @functools.wraps(body)
    def run(trial: DataParallelTrial, replicas: int, rows: int, **inputs: Any) -> None:
        if on_cpu:
            body(trial, [torch.device("cpu")] * replicas, rows, **inputs)
        else:
            with trial.with_gpus():
                body(trial, take_gpus(trial, replicas), rows, **inputs)

    def pinned(trial: DataParallelTrial) -> list[dict[str, int]]:
        sizes = batches or (QUICK_BATCHES if trial.profile == "quick" else BATCHES)
        counts = range(1, device_limit(trial, tier) + 1)
        return [{"replicas": count, "rows": rows} for count in counts for rows in sizes]

    def drawn(trial: DataParallelTrial) -> dict[str, Any]:
        most = device_limit(trial, tier) * (2 if on_cpu else 1)
        return {"replicas": st.integers(1, most), "rows": st.integers(1, 40), **(given or {})}

    return register(tier=tier, pinned=pinned, given=None if given is None else drawn, cost=2)(run)
