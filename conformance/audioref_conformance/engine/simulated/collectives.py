"""``torch.distributed`` on simulated devices. Gloo does the work, also for a group that asked for NCCL."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist

from audioref_conformance.engine.simulated.state import HOST, place_of, record_operation, refuse, use_device

_GLOO_LACKS = ("Cannot use ReduceOp", "does not support", "not supported", "unsupported", "Invalid scalar type")
# NCCL takes an output and an input of any shapes whose sizes fit, and gloo doesn't.
_MIND_ONLY_SIZES = {"_allgather_base_", "_reduce_scatter_base_"}


def patches() -> Iterator[tuple[Any, dict[str, Any]]]:
    if not dist.is_available():
        return
    c10d = dist.distributed_c10d
    new_group = c10d._new_process_group_helper

    def new_gloo_group(size: int, rank: int, ranks: list[int], backend: str, *args: Any, **kwargs: Any) -> Any:
        if "nccl" not in backend and backend != "undefined":
            return new_group(size, rank, ranks, backend, *args, **kwargs)
        for_nccl = ("device_id", "backend_options", "pg_options")
        kwargs = {name: None if name in for_nccl else value for name, value in kwargs.items()}
        group, store = new_group(size, rank, ranks, dist.Backend("gloo"), *args, **kwargs)
        if isinstance(group, dist.ProcessGroup) and store is not None:  # This rank is a member.
            c10d._world.pg_map[group] = (backend, store)
        return group, store

    yield c10d, {"_new_process_group_helper": new_gloo_group}
    yield dist, {"is_nccl_available": lambda: True}
    for owner in (dist, c10d):
        yield owner, {"all_reduce": _with_average(owner.all_reduce)}
    # Which of these chooses the device for pickled objects depends on the release.
    for name in ("_get_object_coll_device", "_get_pg_default_device"):
        if hasattr(c10d, name):
            yield c10d, {name: _device_for_objects(getattr(c10d, name))}


def _with_average(real: Callable[..., Any]) -> Callable[..., Any]:
    """NCCL averages any type, and rounds integers towards zero."""

    def all_reduce(tensor: torch.Tensor, op: Any = dist.ReduceOp.SUM, group: Any = None, async_op: bool = False) -> Any:
        if op != dist.ReduceOp.AVG or dist.get_backend(group) == "gloo":
            return real(tensor, op, group, async_op)
        work = real(tensor, dist.ReduceOp.SUM, group, True)
        work.wait()
        is_exact = tensor.is_floating_point() or tensor.is_complex()
        tensor.detach().div_(dist.get_world_size(group), rounding_mode=None if is_exact else "trunc")
        return work if async_op else None

    return all_reduce


def _device_for_objects(real: Callable[..., Any]) -> Callable[..., Any]:
    return lambda group=None: torch.device("cuda") if dist.get_backend(group) == "nccl" else real(group)


def run(func: Any, args: Sequence[Any], kwargs: dict[str, Any], tensors: list[torch.Tensor]) -> Any:
    """One ``c10d`` operation. They all write into tensors that they are given."""
    group = dist.ProcessGroup.unbox(next(each for each in args if isinstance(each, torch.ScriptObject)))
    backend, _ = dist.distributed_c10d._world.pg_map.get(group, ("gloo", None))
    places = {place_of(tensor) for tensor in tensors}
    if backend == "nccl" and HOST in places:
        raise RuntimeError("No backend type associated with device type cpu")
    if max(places, default=HOST) >= 0:
        use_device()
        record_operation()
    if func.overloadpacket.__name__ == "allgather_" and backend == "nccl" and len({t.shape for t in args[0][0]}) > 1:
        raise refuse("all_gather of tensors of different shapes")
    if func.overloadpacket.__name__ in _MIND_ONLY_SIZES:
        args = [args[0].view(-1), args[1].view(-1), *args[2:]]
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        if "nccl" in backend and any(sign in str(error) for sign in _GLOO_LACKS):
            raise refuse(f"this use of NCCL, for which gloo stands in: {error}") from None
        raise
