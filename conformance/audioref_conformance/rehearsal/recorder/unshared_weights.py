"""Tells of reasons why weights may rightly differ between ranks."""

from collections.abc import Sequence
from typing import Any

import torch.distributed as dist
from torch import Tensor, nn

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import AveragesWeights, WeightApplied
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, after_import, around
from audioref_conformance.rehearsal.recorder import census, moments, source
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.recorder.operations import name_of, on_operation
from audioref_conformance.rehearsal.recorder.tensors import quick_digest, tensors_in

# Enough to sample, normalise, cast and transpose a weight.
_MOST_NODES = 16


class _Round:
    has_gathered = False


@on_operation(lambda operation: operation.namespace == "c10d" and "allgather" in name_of(operation))
def _note_gather(*_: Any) -> None:
    _Round.has_gathered = moments.is_early()


@moments.backward_began.listen
def _forget_gather(*_: Any) -> None:
    _Round.has_gathered = False


@on_operation(lambda operation: name_of(operation) in ("mm", "addmm", "bmm"))
def _tell_of_product(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    if not _Round.has_gathered:
        return
    weights = [(_parameter_behind(operand), operand) for operand in tensors_in(list(args))]
    given = [operand for name, operand in weights if not name]
    if len(given) == 1:
        tell(WeightApplied(tuple(name for name, _ in weights if name), quick_digest(given[0])))


def _parameter_behind(tensor: Tensor) -> str:
    """The name of the one parameter that it is computed from, if there is one."""
    nodes: list[Any] = [tensor.grad_fn] if tensor.grad_fn else []
    for node in nodes:
        nodes += {earlier for earlier, _ in node.next_functions if earlier is not None}.difference(nodes)
        if len(nodes) > _MOST_NODES:
            return ""
    leaves = [node.variable for node in nodes if hasattr(node, "variable")] or [tensor]
    return census.name_of(leaves[0]) if len(leaves) == 1 and isinstance(leaves[0], nn.Parameter) else ""


@after_import("torch.distributed.algorithms.model_averaging.averagers")
def _watch_averagers(module: Any) -> None:
    @around(module.ModelAverager, "__init__")
    def make(real: Function, *args: Any, **kwargs: Any) -> None:
        tell(AveragesWeights(lines.line_here(), in_use=True))
        real(*args, **kwargs)


@moments.step_began.listen
def _look_for_averaging(optimizer: Any) -> None:
    is_first_step = run.attempts - run.skips == 1 and dist.is_available() and dist.is_initialized()
    if is_first_step and (line := source.averaging_of_weights(source.users_files())):
        tell(AveragesWeights(line, in_use=False))
