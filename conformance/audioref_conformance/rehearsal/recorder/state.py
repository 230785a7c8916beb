"""Tells of the state that a run keeps beside its optimisers, as each round of training begins."""

from typing import Any

from torch import nn

from audioref_conformance.rehearsal.events import State
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder import averages, census, moments, scaling
from audioref_conformance.rehearsal.recorder.hooks import Call
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.recorder.tensors import digest, quick_digest, values_of


class _Round:
    is_new = True


def current_state(with_averages: bool) -> State:
    buffers = {name: buffer for root in census.roots() for name, buffer in census.kept_buffers(root)}
    # An infinity may be meant, as in a mask.
    not_finite = tuple(name for name, buffer in buffers.items() if values_of(buffer).isnan().any())
    digests = {name: quick_digest(buffer) for name, buffer in buffers.items()}
    found = None
    if with_averages:
        found = frozenset((census.name_of(p), averages.device_of(t), digest(t)) for p, t in averages.followers())
    parameters = [each for root in census.roots() for each in root.parameters()] if _is_restarting() else []
    both = frozenset(form(parameter) for parameter in parameters for form in (digest, quick_digest))
    return State(digests, not_finite, scaling.scales(), found, both)


def _is_restarting() -> bool:
    return run.orders.resumed and not run.updates


@moments.fetch_ended.listen
@moments.step_ended.listen
def _begin_round(*_: Any) -> None:
    _Round.is_new = True


@around(nn.Module, "load_state_dict")
def _load(real: Function, *args: Any, **kwargs: Any) -> Any:
    """A script may call its model before it restores it."""
    _begin_round()
    return real(*args, **kwargs)


@moments.call_began.listen
def _tell_before_call(call: Call) -> None:
    if call.is_outermost and _Round.is_new and (call.with_gradients or call.module.training):
        _Round.is_new = False
        tell(current_state(with_averages=_is_restarting()))
