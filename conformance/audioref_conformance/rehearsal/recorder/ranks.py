"""Tells of this process's rank, and of its collectives."""

from collections.abc import Sequence
from typing import Any

import torch.distributed as dist
from torch.distributed.algorithms.join import Join

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Collective, Joined, JoinsUnevenRanks
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder.operations import name_of, on_operation
from audioref_conformance.rehearsal.recorder.tensors import tensors_in

_BETWEEN_TWO = {"send", "recv_", "recv_any_source_"}
_NAMES = {"allreduce": "all_reduce", "allgather": "all_gather", "allgather_base": "all_gather"}

if dist.is_available():

    @around(dist.distributed_c10d, "_update_default_pg")
    def _join(real: Function, group: Any) -> None:
        real(group)
        if group is not None:
            tell(Joined(group.rank()))

    @around(Join, "__enter__")
    def _allow_uneven_ranks(real: Function, join: Any) -> Any:
        tell(JoinsUnevenRanks())
        return real(join)


def is_first_rank() -> bool:
    return not (dist.is_available() and dist.is_initialized()) or dist.get_rank() == 0


@on_operation(lambda operation: operation.namespace == "c10d" and name_of(operation) not in _BETWEEN_TWO, before=True)
def _tell_of_collective(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: None) -> None:
    name = name_of(operation).strip("_")
    values = 0 if name == "barrier" else sum(tensor.numel() for tensor in tensors_in(args[:1]))
    tell(Collective(_NAMES.get(name, name), values, lines.line_here()))
