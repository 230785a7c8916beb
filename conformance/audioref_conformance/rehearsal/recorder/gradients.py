"""Follows each gradient from the backward passes that add to it, through the steps that use it, until it is cleared."""

import gc
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.autograd.graph import Node
from torch.utils.weak import WeakIdKeyDictionary

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Backward
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import census, moments
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.recorder.scaling import is_scaled
from audioref_conformance.rehearsal.recorder.tensors import is_zero, quick_digest, values_of

_MOST_SOURCES = 64
_MARKED_NODES, _WATCHED_UPDATES = 12, 4


@dataclass
class _History:
    """Of one parameter's gradient.

    Attributes:
        used_by: The id of the optimiser that has stepped with it, and ``as_used`` its digest just after.
        stale: Whether a backward pass has added to it since.
    """

    gradient: weakref.ref[Tensor]
    sources: deque[int] = field(default_factory=lambda: deque(maxlen=_MOST_SOURCES))
    used_by: int | None = None
    as_used: int = 0
    stale: bool = False


class _Mark:
    """Lives as long as the node of a graph that holds it."""


_histories: Any = WeakIdKeyDictionary()
_marks: deque[tuple[int, weakref.ref[_Mark]]] = deque(maxlen=_MOST_SOURCES)


@moments.backward_began.listen
def _forget_cleared(*_: Any) -> None:
    for parameter in list(_histories.keys()):
        _history(parameter)


def _history(parameter: Tensor) -> _History | None:
    """None if the gradient has been cleared, replaced, or changed by hand since its use."""
    history, gradient = _histories.get(parameter), parameter.grad
    if history is None:
        return None
    if (
        gradient is None
        or gradient is not history.gradient()
        or is_zero(gradient)
        or (history.used_by and not history.stale and quick_digest(gradient) != history.as_used)
    ):
        del _histories[parameter]
    return _histories.get(parameter)


@moments.backward_ended.listen
def _tell_of_backward(roots: list[Tensor], nodes: list[Node], leaves: list[Tensor]) -> None:
    reached = [leaf for leaf in leaves if isinstance(leaf, nn.Parameter) or census.is_named(leaf)]
    for parameter in reached:
        if (gradient := parameter.grad) is not None:
            history = _histories.setdefault(parameter, _History(weakref.ref(gradient)))
            history.gradient, history.stale = weakref.ref(gradient), history.used_by is not None
            history.sources.append(run.backwards)
    loss = sum(float(values_of(root).float().sum()) for root in roots)
    names = frozenset(map(census.name_of, reached))
    tell(
        Backward(
            run.backwards, lines.line_here(), loss, is_scaled(), names, _kept_graphs(nodes), _first_used(nodes, reached)
        )
    )


def _first_used(nodes: list[Node], reached: list[Tensor]) -> str:
    ids = set(map(id, reached))
    for node in sorted(nodes, key=lambda node: node._sequence_nr()):  # type: ignore[attr-defined]
        for earlier, _ in node.next_functions:
            if id(parameter := getattr(earlier, "variable", None)) in ids and parameter is not None:
                return census.name_of(parameter)
    return ""


def _kept_graphs(nodes: list[Node]) -> int:
    """How many of the latest updates have left a graph in memory. Marks this one."""

    def count() -> int:
        return len({update for update, mark in _marks if 0 < run.updates - update <= _WATCHED_UPDATES and mark()})

    if count() == _WATCHED_UPDATES - 1:
        gc.collect()  # What only a cycle holds is not kept.
    kept, mark = count(), _Mark()
    for node in nodes[:_MARKED_NODES]:
        if any(earlier is not None and earlier.next_functions for earlier, _ in node.next_functions):
            node.metadata["audioref"] = mark  # type: ignore[index]
    _marks.append((run.updates, weakref.ref(mark)))
    return kept


def sources_and_stale(optimizer: Any, parameters: Iterable[Tensor]) -> tuple[dict[int, tuple[str, ...]], list[str]]:
    """As in the event ``Step``."""
    sources, stale = defaultdict(list), []
    for parameter in parameters:
        if history := _history(parameter):
            name = census.name_of(parameter)
            for number in history.sources:
                sources[number].append(name)
            if history.stale or history.used_by == id(optimizer):
                stale.append(name)
    return {number: tuple(names) for number, names in sources.items()}, stale


@moments.step_ended.listen
def _note_use(optimizer: Any) -> None:
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if (history := _histories.get(parameter)) and parameter.grad is not None:
                history.used_by, history.as_used, history.stale = id(optimizer), quick_digest(parameter.grad), False
                history.sources.clear()
