"""Finds losses that no backward pass reaches, and terms of a total that have no gradient."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import Node

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import LossSeen, TermWithoutGradient
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import census, moments
from audioref_conformance.rehearsal.recorder.hooks import Call
from audioref_conformance.rehearsal.recorder.moments import is_early
from audioref_conformance.rehearsal.recorder.operations import name_of, on_operation
from audioref_conformance.rehearsal.recorder.tensors import tensors_in

# Nodes that only sum, scale or move what they are given.
_LINEAR = re.compile(
    "Add|Sub|Mul|Div|Neg|Sum|Mean|Stack|Cat|View|Squeeze|Unsqueeze|Select|ToCopy|Clone|Gather|_DDPSink"
)
_MOST_PARTS = 64


class _Loss(NamedTuple):
    what: str
    line: str
    node: Node


class _Round:
    first_node = 0


_returned: list[_Loss] = []
_reached: set[int] = set()  # The numbers of the nodes that this round has differentiated.
_sums: list[tuple[Tensor, str, float]] = []


@moments.fetch_ended.listen
def _begin_round(*_: Any) -> None:
    _returned.clear()
    _reached.clear()
    _sums.clear()
    _Round.first_node = torch._C._autograd._get_sequence_nr()


@moments.call_ended.listen
def _note_returned(call: Call) -> None:
    if not (is_early() and call.with_gradients) or type(call.module).__module__.startswith(
        "torch.nn.modules.container"
    ):
        return
    name = census.name_of(call.module)
    for place, tensor in enumerate(tensors_in(call.output)):
        if _is_loss(tensor):
            what = f"the loss that `{name}` returns" + f" as its output {place + 1}" * (tensor is not call.output)
            _returned.append(_Loss(what, lines.line_here(), tensor.grad_fn))  # type: ignore[arg-type]
    for key, value in vars(call.module).items():
        if "loss" in key and _is_loss(value):
            _returned.append(_Loss(f"`{name}.{key}`", lines.line_here(), value.grad_fn))


def _is_loss(value: Any) -> bool:
    if not issubclass(type(value), Tensor) or value.grad_fn is None:
        return False
    is_stack = value.grad_fn.name().startswith("Stack") and value.numel() == len(value) <= _MOST_PARTS
    return value.numel() == 1 or is_stack


def _in_variables() -> Iterator[_Loss]:
    for frame in lines.frames():
        if lines.is_users(frame.f_code.co_filename):
            line = lines.shown((frame.f_code.co_filename, frame.f_lineno))
            for name, value in lines.variables_of(frame).items():
                if "loss" in name.lower() and _is_loss(value) and value.grad_fn._sequence_nr() >= _Round.first_node:
                    yield _Loss(f"`{name}` in {frame.f_code.co_name}", line, value.grad_fn)


@moments.differentiation_began.listen
def _tell_what_is_reached(nodes: list[Node]) -> None:
    """A balancer takes each loss's gradient by itself, and starts the backward pass from their mixture."""
    graph = set(nodes)
    if is_early():
        _reached.update(node._sequence_nr() for node in nodes)
        for loss in [*_returned, *_in_variables()]:
            tell(LossSeen(loss.what, loss.line, _is_reached(loss.node)))
    _returned[:] = [loss for loss in _returned if loss.node not in graph]


@moments.backward_began.listen
def _tell_of_losses(roots: list[Tensor], nodes: list[Node], leaves: list[Tensor]) -> None:
    if is_early():
        _tell_what_is_reached(nodes)
        terms = _terms_of([root.grad_fn for root in roots if root.grad_fn])
        for total, line, value in _sums:
            if total.grad_fn in terms:
                tell(TermWithoutGradient(line, value))
    else:
        _begin_round()
    _sums.clear()


def _is_reached(node: Node) -> bool:
    """So is a sum or a mean of what is reached, which is made for the log."""
    terms = (each for each in _terms_of([node], _reached) if each._sequence_nr() not in _reached)
    ends = (each for each in terms if not _LINEAR.match(each.name()))
    return all(end._sequence_nr() < _Round.first_node or not end.next_functions for end in ends)


def _terms_of(nodes: list[Node], stop_at: Collection[int] = ()) -> set[Node]:
    """``nodes``, and those that they are sums or multiples of."""
    found = set(nodes)
    while nodes and len(found) < 16 * _MOST_PARTS:
        node = nodes.pop()
        if _LINEAR.match(node.name()) and node._sequence_nr() not in stop_at:
            nodes += (new := {earlier for earlier, _ in node.next_functions if earlier is not None} - found)
            found |= new
    return found


@on_operation(lambda operation: name_of(operation) in ("add", "add_"))
def _note_sum(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Tensor) -> None:
    if not is_early() or moments.run.loading or result.numel() != 1 or not result.is_floating_point():
        return
    plain = [each for each in args[:2] if not getattr(each, "requires_grad", False)]
    if len(plain) == 1 and not (name_of(operation) == "add_" and plain[0] is args[0]) and float(plain[0]):
        _sums.append((result, lines.line_here(), float(plain[0])))
