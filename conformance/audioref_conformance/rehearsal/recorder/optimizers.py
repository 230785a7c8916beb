"""Tells of each step: the optimiser's weights and state, where its gradients came from, and its schedulers."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Digests, OptimizerFacts, Optimizers, SchedulerFacts, Step, Weights
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder import census, moments
from audioref_conformance.rehearsal.recorder.gradients import sources_and_stale
from audioref_conformance.rehearsal.recorder.schedulers import all_schedulers, facts_of
from audioref_conformance.rehearsal.recorder.tensors import digest, is_finite, quick_digest


@dataclass
class _Known:
    line: str
    key: str = ""
    steps: int = 0


_known: Any = WeakIdKeyDictionary()
_last_told: dict[str, OptimizerFacts] = {}


@around(Optimizer, "__init__")
def _note_optimizer(real: Function, optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
    real(optimizer, *args, **kwargs)
    _known.setdefault(optimizer, _Known(_line_that_made(optimizer)))


def _line_that_made(optimizer: Optimizer) -> str:
    callers = (frame for frame in lines.frames() if lines.variables_of(frame).get("self") is not optimizer)
    return lines.shown(lines.nearest((frame.f_code.co_filename, frame.f_lineno) for frame in callers))


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def trained_parameters() -> list[Tensor]:
    """Those that some optimiser holds."""
    return list({id(each): each for optimizer in list(_known.keys()) for each in parameters_of(optimizer)}.values())


def all_weights() -> tuple[Weights, ...]:
    """Of the optimisers that have stepped."""
    return tuple(_weights(optimizer) for optimizer, known in list(_known.items()) if known.steps)


@moments.step_began.listen
def _tell_of_step(optimizer: Optimizer) -> None:
    known = _known.setdefault(optimizer, _Known(lines.line_here()))
    _tell_of_optimizers()
    tell(_weights(optimizer))
    parameters = parameters_of(optimizer)
    sources, stale = sources_and_stale(optimizer, parameters)
    rates = tuple(float(group.get("lr") or 0) for group in optimizer.param_groups)
    has_gradient = any(parameter.grad is not None for parameter in parameters)
    line, schedulers = lines.line_here(), tuple(_schedulers())
    tell(
        Step(
            known.key, known.steps + 1, line, rates, has_gradient, sources, tuple(stale), schedulers, moments.run.skips
        )
    )


@moments.step_ended.listen
def _count_step(optimizer: Optimizer) -> None:
    _known[optimizer].steps += 1
    tell.update = max(tell.update, _known[optimizer].steps)


def steps_of(optimizer: Optimizer) -> int:
    return _known[optimizer].steps if optimizer in _known else 0


@moments.run_ending.listen
def _tell_last_weights() -> None:
    for weights in all_weights():
        tell(weights)


def _tell_of_optimizers() -> None:
    taken = Counter(known.key.rpartition(" ")[0] for known in _known.values() if known.key)
    by_key = {}
    for optimizer, known in list(_known.items()):
        parameters = parameters_of(optimizer)
        if not known.key:
            shapes = zlib.crc32(repr([tuple(parameter.shape) for parameter in parameters]).encode())
            taken[form := f"{type(optimizer).__name__} {shapes:x}"] += 1
            known.key = f"{form} {taken[form]}"
        by_key[known.key] = OptimizerFacts(type(optimizer).__name__, known.line, tuple(map(census.name_of, parameters)))
    if by_key != _last_told:
        _last_told.clear()
        _last_told.update(by_key)
        tell(Optimizers(by_key))


def _weights(optimizer: Optimizer) -> Weights:
    parameters = {census.name_of(each): each for each in parameters_of(optimizer)}
    digests = {name: digest(each) for name, each in parameters.items()}
    sharded = tuple(name for name, each in parameters.items() if _is_sharded(each))
    not_finite = tuple(name for name, each in parameters.items() if not is_finite(each))
    known = _known[optimizer]
    return Weights(known.key, known.steps, digests, _state(optimizer), not_finite, sharded)


def _is_sharded(parameter: Tensor) -> bool:
    marks = ("_is_flat_param", "_fsdp_flattened", "_ddp_ignored", "tensor_model_parallel")
    return hasattr(parameter, "_local_tensor") or any(getattr(parameter, mark, False) for mark in marks)


def _state(optimizer: Optimizer) -> Digests:
    """By the parameter's place in the optimiser and the name of the entry, such as "3.exp_avg"."""
    places = {id(parameter): place for place, parameter in enumerate(parameters_of(optimizer))}
    inner = [value for value in vars(optimizer).values() if isinstance(value, Optimizer)]  # As a sharded one has.
    return {
        f"{places[id(parameter)]}.{name}": quick_digest(value)
        for each in (optimizer, *inner)
        for parameter, entries in list(each.state.items())
        if id(parameter) in places and isinstance(entries, dict)
        for name, value in entries.items()
        if isinstance(value, Tensor)
    }


def _schedulers() -> Iterator[SchedulerFacts]:
    for scheduler in all_schedulers():
        optimizer: Any = getattr(scheduler, "optimizer", None)
        # Trainers wrap an optimiser in an object that shares its groups.
        held = set(map(id, parameters_of(optimizer))) if hasattr(optimizer, "param_groups") else None
        owners = [each for each in list(_known.keys()) if each is optimizer]
        owners = owners or [each for each in list(_known.keys()) if set(map(id, parameters_of(each))) == held]
        if owners:
            yield facts_of(scheduler, _known[owners[-1]].key)
