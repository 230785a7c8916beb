"""Tells what each outermost call of a module did: its modes, and the weights and statistics that it changed."""

import functools
from collections.abc import Iterator
from types import CodeType
from typing import Any

from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Called, Digests, size_of
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import census, moments, source
from audioref_conformance.rehearsal.recorder.hooks import Call
from audioref_conformance.rehearsal.recorder.tensors import quick_digest, tensors_in

_used: Any = WeakIdKeyDictionary()
# Under whether gradients were on.
_newly_used: dict[bool, list[str]] = {True: [], False: []}
_training_lines: dict[CodeType, set[int]] = {}


class _Outermost:
    with_gradients = False


@moments.call_began.listen
def _note_state(call: Call) -> None:
    if call.is_outermost:
        # Before training, a script may call a module just to learn a shape.
        _Outermost.with_gradients = call.with_gradients and moments.run.backwards > 0
    if _Outermost.with_gradients and _used.get(call.module) not in (True, call.with_gradients):
        _used[call.module] = call.with_gradients
        trainable = (each for each in call.module.parameters(False) if each.requires_grad and census.is_named(each))
        _newly_used[call.with_gradients].extend(map(census.name_of, trainable))
    if call.is_outermost:
        modes = {census.name_of(each): each.training for each in call.module.modules() if _minds_mode(each)}
        call.notes.update(modes=modes, state=dict(_state(call)), backwards=moments.run.backwards)


@moments.call_ended.listen
def _tell_of_call(call: Call) -> None:
    if not call.is_outermost:
        return
    before: Digests = call.notes["state"]
    # A buffer that changes its size is a cache.
    changed = {
        name: now
        for name, now in _state(call)
        if now != before.get(name, now) and size_of(now) == size_of(before[name])
    }
    differentiable = any(tensor.requires_grad for tensor in tensors_in(call.output))
    differentiable |= moments.run.backwards > call.notes["backwards"]  # As with Lightning's manual optimisation.
    module, used, bypassed = census.unwrapped(call.module), tuple(_newly_used[True]), tuple(_newly_used[False])
    _newly_used.update({True: [], False: []})
    name, line = census.name_of(module), lines.line_here()
    validates = not (module.training and differentiable) and source.is_validating(_training_lines)
    tell(Called(name, line, module.training, differentiable, call.notes["modes"], changed, used, bypassed, validates))


@moments.backward_began.listen
def _note_training_lines(*_: Any) -> None:
    for frame in lines.frames():
        _training_lines.setdefault(frame.f_code, set()).add(frame.f_lineno)


def _state(call: Call) -> Iterator[tuple[str, int]]:
    for name, buffer in census.kept_buffers(call.module):
        yield name, quick_digest(buffer)
    # With gradients on, a trainer may step its optimisers inside the call.
    if not call.with_gradients:
        for parameter in call.module.parameters():
            yield census.name_of(parameter), quick_digest(parameter)


def _minds_mode(module: nn.Module) -> bool:
    if isinstance(module, nn.modules.dropout._DropoutNd):
        return module.p > 0
    if isinstance(module, nn.modules.batchnorm._NormBase):
        return module.track_running_stats
    if isinstance(module, nn.RNNBase | nn.MultiheadAttention):
        return module.dropout > 0
    return _reads_mode(type(module))  # type: ignore[arg-type]


@functools.cache
def _reads_mode(kind: type) -> bool:
    code = getattr(getattr(kind, "forward", None), "__code__", None)
    return code is not None and "training" in code.co_names and not kind.__module__.startswith("torch.")
